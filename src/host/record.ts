import { existsSync } from 'node:fs';
import { mkdir, open, readFile, rename, rm, rmdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import * as v from 'valibot';
import { parseStored, printStored } from '../stored.js';

const FORMAT = 1;
export const HOST_STATE = '/var/lib/yurtctl-host';
const PATH = `${HOST_STATE}/record.json`;

export const hostRecordSchema = v.object({
  format: v.literal(FORMAT),
  command: v.picklist(['init', 'join']),
  nodeName: v.string(),
  /** The pod range of init, or the endpoint of join. A rerun with another is refused. */
  cluster: v.string(),
  criSocket: v.optional(v.string()),
  /** Set once kubeadm has succeeded. */
  isMember: v.boolean(),
  /** What init or join added to the host. Each item is listed before it is made. */
  added: v.array(v.object({ kind: v.picklist(['file', 'directory', 'unit', 'link']), name: v.string() })),
});

export type HostRecord = v.InferOutput<typeof hostRecordSchema>;
export type Addition = HostRecord['added'][number];

export async function readHostRecord(): Promise<HostRecord | undefined> {
  return existsSync(PATH) ? parseStored(PATH, await readFile(PATH, 'utf8'), FORMAT, hostRecordSchema) : undefined;
}

/** Keeps the list from which reset removes what init or join added, and nothing else. */
export class HostRecorder {
  private readonly record: HostRecord;

  constructor(identity: Pick<HostRecord, 'command' | 'nodeName' | 'cluster'>, earlier: HostRecord | undefined) {
    this.record = { format: FORMAT, isMember: false, added: [], ...earlier, ...identity };
  }

  async note(kind: Addition['kind'], name: string): Promise<void> {
    if (this.record.added.some((other) => other.kind === kind && other.name === name)) return;
    this.record.added.push({ kind, name });
    await this.save();
  }

  /** Records a file that we, or a program that we start, are about to create. Its folders are made now. */
  async expectFile(path: string): Promise<void> {
    await this.makeDirectory(dirname(path));
    if (!existsSync(path)) await this.note('file', path);
  }

  async write(path: string, content: string | Buffer, mode: number): Promise<void> {
    await this.expectFile(path);
    await writeDurably(path, content, mode);
  }

  async save(changes: Partial<HostRecord> = {}): Promise<void> {
    await mkdir(HOST_STATE, { recursive: true, mode: 0o700 });
    await writeDurably(PATH, printStored(PATH, Object.assign(this.record, changes), hostRecordSchema), 0o600);
  }

  private async makeDirectory(path: string): Promise<void> {
    if (existsSync(path)) return;
    await this.makeDirectory(dirname(path));
    await this.note('directory', path);
    await mkdir(path, { mode: 0o755 });
  }
}

/** Removes the recorded files and folders. A folder that others have put files in stays. */
export async function removeAdded(added: readonly Addition[]): Promise<void> {
  for (const { kind, name } of added.toReversed()) {
    if (kind === 'file') await Promise.all([name, draftOf(name)].map((path) => rm(path, { force: true })));
    if (kind === 'directory') await rmdir(name).catch(() => undefined);
  }
}

const draftOf = (path: string): string => join(dirname(path), `.${basename(path)}.yurtctl`);

/** Writes atomically, and syncs to disk before it returns. */
async function writeDurably(path: string, content: string | Buffer, mode: number): Promise<void> {
  const draft = await open(draftOf(path), 'w', 0o600);
  try {
    await draft.writeFile(content);
    await draft.chmod(mode);
    await draft.sync();
  } finally {
    await draft.close();
  }
  await rename(draftOf(path), path);
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
