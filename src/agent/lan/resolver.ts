import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { linkOf } from '../processes.js';
import { StateFile } from '../state-file.js';
import { type Log, readText, writeFileAtomic } from '../system.js';

// templates/servant/agent-files.sh removes the lines between these markers too.
const BEGIN = '# yurtctl: the last nameservers, until the network gives others\n';
const END = '# yurtctl: end\n';
const OWN_LINES = new RegExp(`${BEGIN}[^]*?${END}`, 'g');

const nameserversIn = (text: string): string =>
  [...text.matchAll(/^nameserver\s+(\S+)/gm)].map(([, one]) => one).join();

/** How the nameservers changed. `same`: the file had none, and got the old ones back. `other`: they are new. */
export type Change = 'same' | 'other';

/**
 * Restores the last nameservers to the kubelet's resolv.conf while it has none. A pod copies that file once, as it
 * starts, and CoreDNS exits without a nameserver. A DHCP client overwrites the file, and these lines with it.
 */
export class ResolverFallback {
  private readonly stateFile: StateFile<string>;
  private lines: string;
  /** The path of the kubelet's resolv.conf. It is saved in a file of its own, which revert reads. */
  private path: string;

  constructor(
    private readonly stateFolder: string,
    private readonly log: Log,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/nameservers.json`, v.string());
    this.lines = this.stateFile.read() ?? '';
    this.path = readText(`${stateFolder}/resolver`) ?? '';
  }

  follow(path: string): void {
    writeFileAtomic(`${this.stateFolder}/resolver`, (this.path = path));
  }

  look(): Change | undefined {
    if (!this.path) return undefined;
    const text = readText(this.path) ?? '';
    const theirs = text.replace(OWN_LINES, '');
    if (nameserversIn(theirs)) {
      if (theirs !== text) writeFileSync(this.path, theirs);
      const [before, lines] = [this.lines, theirs.match(/^(nameserver|search|options)\s.*/gm)?.join('\n') ?? ''];
      if (lines !== before) this.stateFile.write((this.lines = lines));
      return before && nameserversIn(before) !== nameserversIn(lines) ? 'other' : undefined;
    }
    if (!this.lines || theirs !== text) return undefined;
    // resolv.conf may be a link into /run, to a file that only DHCP would make. The kubelet starts no pod without it.
    mkdirSync(dirname(resolve(dirname(this.path), linkOf(this.path) ?? this.path)), { recursive: true });
    appendFileSync(this.path, `${/[^\n]$/.test(text) ? '\n' : ''}${BEGIN}${this.lines}\n${END}`, { mode: 0o644 });
    this.log(`${this.path} has no nameserver, so it gets the last ones: ${nameserversIn(this.lines)}`);
    return 'same';
  }
}
