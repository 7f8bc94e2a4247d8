import { text as readAll } from 'node:stream/consumers';
import { parseDenials } from '../../checks/rbac/forbidden.js';
import { NEED_FORM } from '../../checks/rbac/needs.js';
import { checkRbac, type RbacQuestion } from '../../checks/rbac/suspects.js';
import type { CommandRun } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { parseWorkload, WORKLOAD_NAMESPACE } from '../../engine/objects/named-workload.js';
import { usageError } from '../../errors.js';
import { list, notEmpty, toggle, value } from '../../flags/flag.js';
import { textThat, UNCHECKED } from '../../flags/forms.js';
import { showChecks } from './verdict.js';

const NEED_HINT = 'Give VERB:RESOURCE[.GROUP], such as get:nodes, list:deployments.apps or create:pods/eviction.';

const FLAGS = {
  namespace: WORKLOAD_NAMESPACE,
  needs: notEmpty(
    list('needs', 'What it must be allowed, as VERB:RESOURCE[.GROUP]', textThat(NEED_FORM, NEED_HINT), {
      shownDefault: 'what its roles allow',
    }),
    NEED_HINT,
  ),
  inAllNamespaces: toggle('all-namespaces', 'It needs those in every namespace, and not only in its own', {
    alias: 'A',
  }),
  pasted: value('from-error', 'A Forbidden message or a whole log to explain, or - for standard input', UNCHECKED),
};

export const checkRbacCommand: Command = {
  name: 'check rbac',
  moreFormats: ['junit'],
  operands: { usage: '[KIND/NAME]', most: 2 },
  summary: 'Explain why a pod is denied access to the API',
  note: "Without a workload, it checks OpenYurt's components.",
  groups: { Options: FLAGS },
  examples: [
    ['ds/node-agent -n kube-system', 'Follow a DaemonSet to its roles'],
    ['deploy/shop --needs list:pods,create:jobs.batch', 'Ask about these rights'],
    ['--from-error - < pod.log', 'Explain each Forbidden message in a log'],
  ],
  async run(call) {
    const question = await rbacQuestion(call);
    if (question.about !== 'workload') call.noEffect(['namespace'], 'without a workload');
    return showChecks(call, { checks: await withContext(call, (context) => checkRbac(context, question)) });
  },
};

async function rbacQuestion({ args, io }: CommandRun): Promise<RbacQuestion> {
  const { namespace, needs, inAllNamespaces, pasted } = args.readAll(FLAGS);
  const target = args.words.join('/');
  if (inAllNamespaces && !needs) throw usageError('--all-namespaces applies to --needs', 'Give both, or neither.');

  if (pasted !== undefined) {
    if (target || needs) throw usageError('--from-error says who needs what', 'Leave out the workload and --needs.');
    const denials = parseDenials(pasted === '-' ? await readAll(io.stdin) : pasted);
    if (denials.size > 0) return { about: 'denials', denials };
    throw usageError('The text has no denial by RBAC', 'Paste the whole message, with its words `User "…" cannot …`.');
  }
  if (target === '') {
    if (needs) throw usageError('--needs is for a workload', 'Name one, as in `check rbac ds/NAME --needs get:nodes`.');
    return { about: 'components' };
  }
  return { about: 'workload', workload: parseWorkload(args.words, 'check'), namespace, needs, inAllNamespaces };
}
