import * as v from 'valibot';
import { containersOf, fullName } from '../../cluster/pods/images.js';
import { needsItsFiles } from '../../cluster/pods/pre-pull.js';
import { messageOf } from '../../errors.js';
import type { Pod } from '../../kube/types.js';
import { StateFile } from '../state-file.js';
import { type Log, mustRun, type Run, writeFileAtomic } from '../system.js';

// containerd garbage-collects nothing that a manifest with this label refers to. templates/servant/agent-files.sh has
// the label too.
const ROOT_LABEL = 'containerd.io/gc.root';

const manifest = v.object({ mediaType: v.string(), digest: v.string(), size: v.number() });
/** The manifest of each held image, by the image's full name. */
const stored = v.record(v.string(), manifest);

type Held = v.InferOutput<typeof stored>;

export function imagesOf(pods: readonly Pod[]): string[] {
  return pods
    .filter(needsItsFiles)
    .flatMap(containersOf)
    .map(({ image = '' }) => fullName(image));
}

/**
 * Protects images from the kubelet, which under disk pressure deletes those of evicted pods. With its manifest held, an
 * image loses only its name, which can be restored offline. containerd's own pinning needs 1.6.22.
 */
export class HeldImages {
  private readonly stateFile: StateFile<Held>;
  private held: Held;

  constructor(
    private readonly host: { run: Run; log: Log },
    private readonly folders: { state: string; scratch: string },
  ) {
    this.stateFile = new StateFile(`${folders.state}/images.json`, stored);
    this.held = this.stateFile.read() ?? {};
  }

  /** Holds each named image that the host has, and releases all others. */
  async hold(names: readonly string[]): Promise<void> {
    const present = await this.list();
    const wanted: Held = {};
    for (const name of new Set(names)) {
      const [found, known] = [present.get(name), this.held[name]];
      if (found && found.digest !== known?.digest) {
        await this.ctr('content', 'label', found.digest, `${ROOT_LABEL}=yurtctl`);
        wanted[name] = { ...found, size: Buffer.byteLength(await this.ctr('content', 'get', found.digest)) };
      } else if (known) wanted[name] = known;
    }
    const digests = new Set(Object.values(wanted).map(({ digest }) => digest));
    for (const { digest } of Object.values(this.held).filter((one) => !digests.has(one.digest)))
      // Someone may have removed the content by hand.
      await this.ctr('content', 'label', digest, `${ROOT_LABEL}=`).catch(() => undefined);
    this.stateFile.write((this.held = wanted));
  }

  /** Restores deleted image names by importing an archive without content, since containerd still has that. */
  async restore(): Promise<void> {
    const present = await this.list();
    const { scratch } = this.folders;
    for (const [name, descriptor] of Object.entries(this.held).filter(([one]) => !present.has(one))) {
      const manifests = [{ ...descriptor, annotations: { 'io.containerd.image.name': name } }];
      writeFileAtomic(`${scratch}/oci-layout`, JSON.stringify({ imageLayoutVersion: '1.0.0' }));
      writeFileAtomic(`${scratch}/index.json`, JSON.stringify({ schemaVersion: 2, manifests }));
      const outcome = await mustRun(this.host.run, [
        'tar',
        '-cf',
        `${scratch}.tar`,
        '-C',
        scratch,
        'oci-layout',
        'index.json',
      ])
        .then(() => this.ctr('images', 'import', `${scratch}.tar`))
        .then(
          () => 'is back',
          (error: unknown) => `cannot be put back: ${messageOf(error)}`,
        );
      this.host.log(`the deleted image ${name} ${outcome}`);
    }
  }

  private async list(): Promise<Map<string, { mediaType: string; digest: string }>> {
    const rows = (await this.ctr('images', 'list')).matchAll(/^(\S+) +(\S+) +(sha\d+:[0-9a-f]+) /gm);
    return new Map([...rows].map(([, name = '', mediaType = '', digest = '']) => [name, { mediaType, digest }]));
  }

  private ctr(...args: string[]): Promise<string> {
    return mustRun(this.host.run, ['ctr', '--namespace', 'k8s.io', ...args]);
  }
}
