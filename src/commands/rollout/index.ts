import type { Command } from '../../cli/command.js';
import { showChange } from '../../cli/context.js';
import type { ClusterChange, Conclusion } from '../../engine/change-cluster.js';
import type { Context } from '../../engine/connect.js';
import { HUB_SELECTION_FLAGS } from '../../engine/nodes/on-hubs.js';
import { getWorkload, parseWorkload, WORKLOAD_NAMESPACE } from '../../engine/objects/named-workload.js';
import { DETAILED_EXIT_CODE, PACE_FLAGS, PLAN_FLAGS, ROLLOUT_FLAGS, runOptions } from '../../engine/options.js';
import { RECORDED_FLAGS } from '../../engine/pace/flags.js';
import { changeNodes } from '../../engine/pace/follow.js';
import { usageError } from '../../errors.js';
import { toggle } from '../../flags/flag.js';
import { applyRollout } from './apply.js';
import {
  type Observed,
  observeRollout,
  requireAdmitted,
  requireVolumeSources,
  type RolloutOptions,
  workloadIn,
} from './observe.js';
import { isReplacing, planRollout, type RolloutPlan } from './plan.js';
import { refOfOwn } from './verdicts.js';
import { ROLLOUT_KINDS, templateOf } from './workload.js';

const { canary, concurrency, maxFailures, skipUnready } = ROLLOUT_FLAGS;
const RETRY = toggle('retry', 'Try again a version that was rejected, or whose canary is offline');

export const rolloutCommand: Command = {
  name: 'rollout',
  operands: { usage: 'KIND/NAME', most: 2, offers: ['status'] },
  summary: "Bring a DaemonSet's or StatefulSet's new spec to its pods, site by site",
  note: 'Its update strategy must be OnDelete. It keeps to the recorded windows, pace and holds.',
  groups: {
    Workload: { namespace: WORKLOAD_NAMESPACE },
    Nodes: HUB_SELECTION_FLAGS,
    Rollout: {
      ...{ ...PLAN_FLAGS, canary, concurrency, maxFailures, skipUnready, RETRY, DETAILED_EXIT_CODE },
      readyTimeoutMs: { ...ROLLOUT_FLAGS.readyTimeoutMs, describe: 'Time limit for each new pod to get ready' },
    },
    Pace: {
      ...PACE_FLAGS,
      maxPerPool: { ...PACE_FLAGS.maxPerPool, shownDefault: '1' },
      prePull: {
        ...RECORDED_FLAGS.prePull,
        describe: 'Images are always fetched first; =only stops there, and needs no window',
      },
      pullTimeoutMs: RECORDED_FLAGS.pullTimeoutMs,
    },
  },
  examples: [
    ['ds/till -n shop --skip-unready', 'Update the sites that are online and in their window'],
    ['ds/till -n shop --canary-wait 15m --follow 7d', 'Watch a canary first, and wait for the others'],
    ['sts/db -n shop --pre-pull=only', 'Fetch the images by day'],
  ],
  moreFormats: ['junit'],
  run(call) {
    const { args } = call;
    if (args.words.length === 0)
      throw usageError('rollout needs a workload', 'Name it, as in `yurtctl rollout ds/NAME -n NAMESPACE`.');
    const [first = ''] = args.words;
    if (['undo', 'restart', 'history'].includes(first))
      throw usageError(
        `rollout ${first} is kubectl's`,
        `Run that with kubectl, and then \`yurtctl rollout ds/NAME -n NAMESPACE\`.`,
      );
    if (/^deploy/i.test(first))
      throw usageError(
        'A Deployment has no strategy OnDelete, so Kubernetes replaces its pods by itself',
        'Make it a DaemonSet or a StatefulSet. See docs/apps.md.',
      );
    const workload = parseWorkload(args.words, 'roll out', ROLLOUT_KINDS);
    const options = { ...runOptions(args), ...args.readAll({ namespace: WORKLOAD_NAMESPACE, retry: RETRY }), workload };
    if (options.prePull === 'off')
      call.noEffect(['pre-pull'], 'when it is off, since no pod is stopped before its images are there');
    return showChange(call, (context) => rollOutWorkload(context, options));
  },
};

function rollOutWorkload(context: Context, typed: RolloutOptions): Promise<Conclusion> {
  return changeNodes(
    context,
    typed,
    (options): ClusterChange<Observed, RolloutPlan> => ({
      command: 'rollout',
      options,
      lockIn: (cluster) => refOfOwn('lock', workloadIn(cluster, options)),
      observe: (cluster) => observeRollout(cluster, options, context),
      plan: planRollout,
      async vet({ steps }, { workload }, { reader }) {
        if (steps.some(isReplacing))
          await Promise.all([requireAdmitted(reader, workload), requireVolumeSources(reader, workload)]);
        return [];
      },
      apply: applyRollout,
    }),
    {
      what: 'the workload',
      shownBy: '`yurtctl rollout status`',
      read: async (cluster) => templateOf(await getWorkload(cluster.reader, workloadIn(cluster, typed))),
    },
  );
}
