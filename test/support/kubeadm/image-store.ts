import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { architecture } from '../binaries/official.js';
import { goAssignments } from '../go-runtime.js';
import { mustRun } from '../run.js';
import type { Host } from './host.js';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The SHA-256 sum of a tar file in the store. */
export type Layer = string;

export interface Image {
  name: string;
  layers: Layer[];
  entrypoint?: string[];
  command?: string[];
}

/** Builds container images from local files. */
export class ImageStore {
  constructor(private readonly dir: string) {}

  /** Makes a layer of whatever `fill` puts under the root that it is given. */
  async layer(fill: (root: string) => Promise<unknown>): Promise<Layer> {
    const root = await mkdtemp(join(this.dir, 'layer-'));
    await chmod(root, 0o755);
    await fill(root);
    await mustRun('tar', ['-C', root, '-cf', `${root}.tar`, '.']);
    await rm(root, { recursive: true });

    const hash = createHash('sha256');
    await pipeline(createReadStream(`${root}.tar`, { highWaterMark: 1 << 20 }), hash);
    const sum = hash.digest('hex');
    await rename(`${root}.tar`, join(this.dir, `${sum}.tar`));
    return sum;
  }

  /** Makes a layer that holds one program of this machine. */
  programLayer(source: string, path = `/usr/local/bin/${basename(source)}`): Promise<Layer> {
    return this.layer(async (root) => {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await copyFile(source, join(root, path));
      await chmod(join(root, path), 0o755);
    });
  }

  /** Makes a layer that puts a program on the PATH which every container has mounted. */
  linkLayer(target: string): Promise<Layer> {
    return this.layer(async (root) => {
      await mkdir(join(root, 'usr/local/bin'), { recursive: true });
      await symlink(target, join(root, 'usr/local/bin', basename(target)));
    });
  }

  /** Streams the images into a host's containerd, as one archive in the format of `docker save`. */
  async load(host: Host, images: Image[]): Promise<void> {
    const index = await mkdtemp(join(this.dir, 'index-'));
    const manifest = images.map(({ name, layers }, position) => ({
      Config: `${position}.json`,
      RepoTags: [name],
      Layers: layers.map((layer) => `${layer}.tar`),
    }));
    await writeFile(join(index, 'manifest.json'), JSON.stringify(manifest));
    for (const [position, image] of images.entries()) {
      await writeFile(join(index, `${position}.json`), JSON.stringify(imageConfig(image)));
    }
    const layers = [...new Set(manifest.flatMap(({ Layers }) => Layers))].join(' ');
    const importing = [...host.control, 'exec', 'ctr', '--namespace', 'k8s.io', 'images', 'import', '-'];
    const pipe = `tar -b 512 -c *.json -C .. ${layers} | "$@"`;
    await mustRun('sh', ['-c', pipe, 'load', ...importing], { cwd: index });
  }
}

function imageConfig({ layers, entrypoint, command }: Image) {
  return {
    architecture,
    os: 'linux',
    config: { Env: [`PATH=${PATH}`, ...goAssignments()], Entrypoint: entrypoint, Cmd: command },
    rootfs: { type: 'layers', diff_ids: layers.map((layer) => `sha256:${layer}`) },
  };
}
