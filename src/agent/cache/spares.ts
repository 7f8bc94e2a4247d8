import { rmSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { CALICO_NODE } from '../calico/plugin.js';
import { filesIn, isIntactJson, KUBELET } from './files.js';

// While it writes, the hub has the old file or folder under this name.
const BACKUP = /(^|\/)tmp_/;
const EVENT = /^[^/]+\/events\./;
// The hub creates this file empty, and cannot cache a custom resource if the file is gone.
const CUSTOM_KINDS = '_internal/restmapper/cache-crd-restmapper.conf';
// Other clients' objects and the Lease change constantly and an old copy will do, so this limits flash wear.
const SELDOM_MS = 3_600_000;
/**
 * The folders whose spare copies are updated within seconds. An old NetworkPolicy could let through what is now denied.
 */
export const PROMPT_FOLDERS = [
  KUBELET,
  `${CALICO_NODE}/networkpolicies.v1.networking.k8s.io`,
  ...['networkpolicies', 'globalnetworkpolicies'].map((kind) => `${CALICO_NODE}/${kind}.v1.crd.projectcalico.org`),
];
const isPrompt = (key: string): boolean =>
  PROMPT_FOLDERS.some((folder) => key.startsWith(`${folder}/`)) && !key.startsWith(`${KUBELET}/leases.`);

/** The cache keys that one scan found, by the state of their files. */
export interface Scan {
  /** Keys whose files are intact, and new or changed since the last scan. */
  changed: string[];
  damaged: string[];
  /** Keys that have a spare copy, but no file. */
  missing: string[];
  /** Keys that the last scan saw, and that have no file now. */
  gone: string[];
}

/**
 * A second copy of each file in the hub's cache. The hub writes in place, so a power cut or a full disk can truncate a
 * file.
 */
export class Spares {
  private readonly stamps = new Map<string, string>();
  /** By key, when each spare was written by this agent. */
  private readonly savedAt: Map<string, number>;
  private readonly seen = new Set<string>();
  private readonly unsaved = new Set<string>();
  private readonly backups = new Map<string, string>();

  constructor(
    private readonly cache: string,
    private readonly folder: string,
  ) {
    this.savedAt = new Map([...filesIn(folder, 'files').keys()].map((key) => [key.slice('files/'.length), -Infinity]));
  }

  /** Scans the cache's folder `under`, or the whole cache if that is empty. Reads only files that have changed. */
  async scan(under: string): Promise<Scan> {
    const files = filesIn(this.cache, under);
    const busy = this.beingWritten(files, under);
    const found: Scan = { changed: [], damaged: [], missing: [], gone: [] };
    for (const [key, stamp] of files) {
      if (this.stamps.get(key) === stamp || BACKUP.test(key) || EVENT.test(key) || busy.has(key)) continue;
      const text = await this.read(join(this.cache, key));
      if (text === undefined || (text === '' && key === CUSTOM_KINDS && !this.savedAt.has(key))) continue;
      found[isIntactJson(text) ? 'changed' : 'damaged'].push(key);
      if (isIntactJson(text)) this.stamps.set(key, stamp);
    }
    for (const key of found.changed) this.unsaved.add(key);
    const prefix = under && `${under}/`;
    found.gone = [...this.seen].filter((key) => key.startsWith(prefix) && !files.has(key));
    for (const key of found.gone) this.seen.delete(key);
    for (const key of found.changed) this.seen.add(key);
    found.missing = [...this.savedAt.keys()].filter(
      (key) => key.startsWith(prefix) && !files.has(key) && !busy.has(key),
    );
    return found;
  }

  /** Copies at most `most` of the files that scans found changed, those in PROMPT_FOLDERS first. */
  async save(most: number): Promise<void> {
    const isDue = (key: string): boolean => performance.now() - (this.savedAt.get(key) ?? -Infinity) > SELDOM_MS;
    const keys = [...this.unsaved];
    for (const key of [...keys.filter(isPrompt), ...keys.filter((one) => !isPrompt(one) && isDue(one))].slice(
      0,
      most,
    )) {
      const text = await this.read(join(this.cache, key));
      if (isIntactJson(text)) {
        if (text !== (await this.spare(key))) await this.write(join(this.folder, 'files', key), text);
        this.savedAt.set(key, performance.now());
      }
      this.unsaved.delete(key);
    }
  }

  async spare(key: string): Promise<string | undefined> {
    const text = await this.read(join(this.folder, 'files', key));
    return isIntactJson(text) ? text : undefined;
  }

  /**
   * Returns whether there was a spare. Without one the file is deleted, since it would break every list of its kind.
   */
  async restore(key: string): Promise<boolean> {
    const text = await this.spare(key);
    this.setAside(key);
    if (text === undefined) this.drop(key);
    else await this.put(key, text);
    return text !== undefined;
  }

  /** Writes a file in the cache. Its temporary file is there too, since the spares may be on another file system. */
  put(key: string, text: string): Promise<void> {
    return this.write(join(this.cache, key), text, join(this.cache, '_internal', 'yurtctl-draft'));
  }

  /** Removes the file, and keeps its spare. */
  setAside(key: string): void {
    rmSync(join(this.cache, key), { force: true });
  }

  /** Removes the spare, and keeps the file. */
  forget(key: string): void {
    rmSync(join(this.folder, 'files', key), { force: true });
    for (const known of [this.stamps, this.savedAt, this.unsaved]) known.delete(key);
  }

  drop(key: string): void {
    this.forget(key);
    this.setAside(key);
  }

  /**
   * Returns the keys that the hub is writing. Deletes a backup that is unchanged since the last scan: a failed write
   * left it, and the hub would list it.
   */
  private beingWritten(files: ReadonlyMap<string, string>, under: string): Set<string> {
    const busy = new Set<string>();
    for (const key of this.backups.keys()) if (key.startsWith(under) && !files.has(key)) this.backups.delete(key);
    for (const [key, stamp] of files) {
      if (!BACKUP.test(key)) continue;
      if (this.backups.get(key) === stamp) rmSync(join(this.cache, key), { force: true });
      else busy.add(key.replace(BACKUP, '$1'));
      this.backups.set(key, stamp);
    }
    return busy;
  }

  private read(path: string): Promise<string | undefined> {
    return readFile(path, 'utf8').catch(() => undefined);
  }

  /** Writes asynchronously, since the kubelet's requests pass through this process. */
  private async write(path: string, text: string, draft = join(this.folder, 'draft')): Promise<void> {
    for (const folder of [dirname(draft), dirname(path)]) await mkdir(folder, { recursive: true, mode: 0o700 });
    try {
      await writeFile(draft, text, { mode: 0o600, flush: true });
      await rename(draft, path);
    } finally {
      rmSync(draft, { force: true });
    }
  }
}
