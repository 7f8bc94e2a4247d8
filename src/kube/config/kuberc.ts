import { join } from 'node:path';
import * as v from 'valibot';
import { kubeconfigError, parseYaml } from './kubeconfig-file.js';
import { causeOf, LocalFiles } from './local-files.js';
import type { KubeconfigSource, Kuberc } from './target.js';

const CORRECT_IT = 'Correct the file, or set KUBERC=off.';

// kubectl 1.35 has `name`, and later ones `command`.
const command = v.pipe(v.string(), v.nonEmpty());
const entry = v.union(
  [v.object({ command }), v.object({ name: command })],
  'must have a command, or for kubectl 1.35 a name',
);
const policySchema = v.object({
  credentialPluginPolicy: v.nullish(
    v.picklist(['', 'AllowAll', 'DenyAll', 'Allowlist'], 'must be AllowAll, DenyAll or Allowlist'),
  ),
  credentialPluginAllowlist: v.nullish(v.pipe(v.array(entry, 'must be a list'), v.nonEmpty('is empty'))),
});

export function kubercOf({ env, homeDir }: KubeconfigSource): Kuberc | undefined {
  if (env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false') return undefined;
  return { path: env.KUBERC || join(homeDir, '.kube', 'kuberc'), isNamed: Boolean(env.KUBERC) };
}

/** Returns undefined if any login command may run. Throws for a policy that cannot be understood, so none runs. */
export async function readAllowedCommands({ path, isNamed }: Kuberc): Promise<string[] | undefined> {
  const source = await new LocalFiles().read(path).catch((error: unknown) => {
    if (!isNamed) return '';
    throw kubeconfigError(`Cannot read ${path}, which KUBERC names: ${causeOf(error)}`, 'Correct or unset KUBERC.');
  });
  // A kuberc with no policy is not parsed: a fault in its aliases is kubectl's business.
  if (!/credentialPlugin/i.test(source)) return undefined;

  const isPolicyKey = (key: string): boolean => /^credentialPlugin/i.test(key);
  const document = parseYaml(path, source, CORRECT_IT).find((item) => Object.keys(item ?? {}).some(isPolicyKey)) ?? {};
  const refuse = (fault: string): Error => kubeconfigError(`In ${path}, ${fault}`, CORRECT_IT);
  const known = Object.keys(policySchema.entries);
  const stray = Object.keys(document).find((key) => isPolicyKey(key) && !known.includes(key));
  if (stray) throw refuse(`${stray} is neither ${known.join(' nor ')}`);
  const parsed = v.safeParse(policySchema, document, { abortEarly: true });
  if (!parsed.success) throw refuse(`${v.getDotPath(parsed.issues[0]) ?? ''} ${parsed.issues[0].message}`);

  const { credentialPluginPolicy: policy, credentialPluginAllowlist: list } = parsed.output;
  if ((policy === 'Allowlist') !== Boolean(list))
    throw refuse('credentialPluginPolicy: Allowlist and credentialPluginAllowlist go together');
  return policy === 'DenyAll' ? [] : list?.map((item) => ('command' in item ? item.command : item.name));
}
