import { CORE_SCHEMA, mergeTag } from 'js-yaml';
import * as v from 'valibot';
import { Refusal } from '../../errors.js';
import { quoted } from '../../text.js';
import { pastingFault, readYaml } from '../../yaml.js';
import { causeOf, LocalFiles } from './local-files.js';

const CORRECT_IT = 'Correct the file, or pass another with --kubeconfig.';

// kubectl reads null and "" alike as "not set".
const text = v.pipe(
  v.nullish(v.string()),
  v.transform((value) => value || undefined),
);
const name = v.pipe(v.nullish(v.union([v.string(), v.number()]), ''), v.transform(String));
// kubectl reads YAML 1.1, which has more words for true and false.
const flag = v.pipe(
  v.nullish(v.union([v.boolean(), v.pipe(v.string(), v.regex(/^(y|yes|on|n|no|off)$/i))])),
  v.transform((value) => /^(true|y|yes|on)$/i.test(String(value))),
);
const scalar = v.pipe(v.nullish(v.union([v.string(), v.number(), v.boolean()]), ''), v.transform(String));
const section = <T extends v.ObjectEntries>(entries: T): v.NullishSchema<v.ObjectSchema<T, undefined>, undefined> =>
  v.nullish(v.object(entries));

const fileSchema = v.object({
  kind: v.nullish(v.picklist(['Config', ''])),
  'current-context': v.optional(name, ''),
  contexts: v.nullish(
    v.array(v.object({ name, context: section({ cluster: name, user: name, namespace: text }) })),
    [],
  ),
  clusters: v.nullish(
    v.array(
      v.object({
        name,
        cluster: section({
          server: text,
          'certificate-authority': text,
          'certificate-authority-data': text,
          'insecure-skip-tls-verify': flag,
          'tls-server-name': text,
          'proxy-url': text,
          'disable-compression': flag,
          extensions: v.nullish(v.array(v.object({ name, extension: v.optional(v.unknown()) }))),
        }),
      }),
    ),
    [],
  ),
  users: v.nullish(
    v.array(
      v.object({
        name,
        user: section({
          'client-certificate': text,
          'client-certificate-data': text,
          'client-key': text,
          'client-key-data': text,
          token: text,
          tokenFile: text,
          username: text,
          password: text,
          as: text,
          'as-uid': text,
          'as-groups': v.nullish(v.array(v.string())),
          'as-user-extra': v.nullish(v.record(v.string(), v.array(v.string()))),
          exec: section({
            apiVersion: text,
            command: text,
            args: v.nullish(v.array(scalar), []),
            env: v.nullish(v.array(v.object({ name: v.optional(name, ''), value: v.optional(scalar, '') })), []),
            installHint: text,
            provideClusterInfo: flag,
            interactiveMode: v.nullish(v.picklist(['', 'Never', 'IfAvailable', 'Always'])),
          }),
          'auth-provider': section({ name: v.string(), config: v.nullish(v.record(v.string(), v.unknown()), {}) }),
        }),
      }),
    ),
    [],
  ),
});

export type KubeconfigFile = v.InferOutput<typeof fileSchema> & { path: string };
export type ClusterEntry = Partial<NonNullable<KubeconfigFile['clusters'][number]['cluster']>>;
export type UserEntry = Partial<NonNullable<KubeconfigFile['users'][number]['user']>>;

export function kubeconfigError(message: string, hint: string): Refusal {
  return new Refusal('Kubeconfig', message, hint);
}

/** Returns undefined if the file does not exist. No error quotes the file, since it holds credentials. */
export async function readKubeconfigFile(path: string): Promise<KubeconfigFile | undefined> {
  const source = await new LocalFiles().read(path).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw kubeconfigError(`Cannot read kubeconfig ${path}: ${causeOf(error)}`, 'Check the path and its permissions.');
  });
  if (source === undefined) return undefined;
  const notKubeconfig = (why: string): Refusal =>
    kubeconfigError(`${path} is not a kubeconfig: ${why}`, pastingFault(source) + CORRECT_IT);

  const document = parseYaml(path, source, CORRECT_IT)[0] ?? {};
  if (typeof document !== 'object' || Array.isArray(document)) throw notKubeconfig('it is not a YAML mapping');
  const parsed = v.safeParse(fileSchema, document, { abortEarly: true });
  if (!parsed.success) throw notKubeconfig(`${v.getDotPath(parsed.issues[0]) ?? ''} has the wrong type or value`);
  for (const list of ['clusters', 'contexts', 'users'] as const) {
    const seen = new Set<string>();
    for (const { name } of parsed.output[list]) {
      if (seen.has(name)) throw notKubeconfig(`two of its ${list} are named ${quoted(name)}`);
      seen.add(name);
    }
  }
  return { ...parsed.output, path };
}

export function parseYaml(path: string, source: string, hint: string): unknown[] {
  const options = { schema: CORE_SCHEMA.withTags(mergeTag), isKubectls: true };
  return readYaml(path, source, options, (message, clue) => kubeconfigError(message, clue + hint));
}
