import { createReadStream } from 'node:fs';
import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from 'js-yaml';
import * as v from 'valibot';
import { messageOf, Refusal } from '../errors.js';

const LARGEST_FILE = 16 * 1024 * 1024;

// kubectl reads null and "" alike as "not set".
const text = v.pipe(
  v.nullish(v.string()),
  v.transform((value) => value || undefined),
);
const name = v.pipe(v.nullish(v.union([v.string(), v.number()]), ''), v.transform(String));
const flag = v.pipe(
  v.nullish(v.union([v.boolean(), v.picklist(['yes', 'no', 'on', 'off'])])),
  v.transform((value) => value === true || value === 'yes' || value === 'on'),
);
const section = <T extends v.ObjectEntries>(entries: T): v.NullishSchema<v.ObjectSchema<T, undefined>, undefined> =>
  v.nullish(v.object(entries));

const fileSchema = v.object({
  'current-context': v.optional(name, ''),
  contexts: v.nullish(v.array(v.object({ name, context: section({ cluster: name, user: name }) })), []),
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
          exec: v.nullish(v.looseObject({ command: v.string() })),
          'auth-provider': v.nullish(v.looseObject({ name: v.string() })),
        }),
      }),
    ),
    [],
  ),
});

export type KubeconfigFile = v.InferOutput<typeof fileSchema> & { path: string };
export type ClusterEntry = NonNullable<KubeconfigFile['clusters'][number]['cluster']>;
export type UserEntry = NonNullable<KubeconfigFile['users'][number]['user']>;

export function kubeconfigError(message: string, hint: string): Refusal {
  return new Refusal('Kubeconfig', message, hint);
}

/** Gives undefined for a file that does not exist. No error quotes the file, since it holds credentials. */
export async function readKubeconfigFile(path: string): Promise<KubeconfigFile | undefined> {
  const bytes = await readBounded(path);
  if (bytes === undefined) return undefined;
  const parsed = v.safeParse(fileSchema, parseYaml(path, decode(bytes)) ?? {}, { abortEarly: true });
  if (parsed.success) return { ...parsed.output, path };
  const field = v.getDotPath(parsed.issues[0]);
  throw kubeconfigError(
    `${path} is not a kubeconfig: ${field === null ? 'it is not a YAML mapping' : `${field} has the wrong type`}`,
    'Correct the file, or pass another with --kubeconfig.',
  );
}

async function readBounded(path: string): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    // A stream, because the path may be a pipe or a device with no size.
    for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > LARGEST_FILE) throw new Error('it is larger than 16 MiB');
    }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw kubeconfigError(`Cannot read kubeconfig ${path}: ${messageOf(error)}`, 'Check the path and its permissions.');
  }
  return Buffer.concat(chunks);
}

function decode(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  return new TextDecoder(mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8').decode(bytes);
}

function parseYaml(path: string, source: string): unknown {
  try {
    // `json` lets a repeated key win, as in kubectl.
    return loadAll(source, { json: true, schema: CORE_SCHEMA.withTags(mergeTag) })[0];
  } catch (error) {
    const place = error instanceof YAMLException && error.mark ? ` at line ${error.mark.line + 1}` : '';
    throw kubeconfigError(`${path} is not valid YAML${place}`, 'Correct the file, or pass another with --kubeconfig.');
  }
}
