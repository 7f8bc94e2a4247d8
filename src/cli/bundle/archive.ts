import { existsSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { pack } from 'tar-stream';
import { messageOf, Refusal, toYurtctlError, YurtctlError } from '../../errors.js';
import { printableLog } from '../../terminal.js';
import { quoted } from '../../text.js';
import { formatDocument } from '../documents.js';
import { Redactor } from './redactor.js';

const NEEDS_ROLE = 'Use credentials with the role that `yurtctl manifests --role operator` prints.';

/** Something that could not be collected for the support bundle. `-o json` prints this as it is. */
export interface MissingItem {
  what: string;
  reason: string;
  message: string;
  hint: string;
}

/** A support bundle's tar.gz. All content goes through this class, so that nothing enters unredacted. */
export class Archive {
  redactor = new Redactor();
  readonly gaps: MissingItem[] = [];
  private readonly tar = pack();

  private constructor(private readonly folder: string) {}

  /** Writes the archive atomically, and never overwrites one. A kill leaves a draft that the next run replaces. */
  static async writing<T>(path: string, fill: (archive: Archive) => Promise<T>): Promise<T> {
    const refusal = (why: string): Refusal =>
      new Refusal('OutputFile', `Cannot create ${quoted(path)}: ${why}`, 'Give another --output-file.');
    if (existsSync(path)) throw refusal('it exists');
    const draft = `${path}.unfinished`;
    const file = await rm(draft, { force: true })
      .then(() => open(draft, 'wx', 0o600))
      .catch((error: unknown) => Promise.reject(refusal(messageOf(error))));
    const name = basename(path).replace(/\.(tar\.gz|tgz)$/, '');
    const archive = new Archive(/^\w[\w.-]*$/.test(name) ? name : 'yurtctl-support');
    const writeError = pipeline(archive.tar, createGzip(), file.createWriteStream()).catch(messageOf);
    try {
      const result = await fill(archive).finally(() => archive.tar.finalize());
      const why = (await writeError) ?? (await rename(draft, path).catch(messageOf));
      if (why === undefined) return result;
      throw new YurtctlError(
        'OutputLost',
        `Cannot write ${quoted(path)}: ${why}`,
        'Make room, or give another --output-file.',
      );
    } catch (error) {
      await writeError;
      await rm(draft, { force: true });
      throw error;
    }
  }

  addText(name: string, text: string): void {
    this.add(name, this.redactor.text(text));
  }

  addData(name: `${string}.${'json' | 'yaml'}`, data: unknown): void {
    this.add(name, formatDocument(this.redactor.data(data), name.endsWith('.json') ? 'json' : 'yaml'));
  }

  /** Runs `work`, and records a failure instead of throwing, since a bundle is needed most when things are broken. */
  async attempt<T>(what: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      const { code: reason, message, hint } = toYurtctlError(error);
      if (reason === 'Interrupted') throw error;
      this.gaps.push({
        what,
        reason,
        message: this.redactor.text(message),
        hint: reason === 'Forbidden' ? NEEDS_ROLE : hint,
      });
      return undefined;
    }
  }

  private add(name: string, text: string): void {
    // The stream is destroyed after a failed write, which `writing` reports.
    if (this.tar.destroyed) return;
    this.tar.entry({ name: `${this.folder}/${name}`, mode: 0o600 }, printableLog(text), () => undefined);
  }
}
