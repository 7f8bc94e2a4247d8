import { existsSync } from 'node:fs';
import { cp, mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { DEFAULT_SETTINGS } from '../../../src/engine/settings.js';
import { imageOf as defaultedImageOf } from '../../../src/settings/images.js';
import type { KubernetesBinaries } from '../binaries/index.js';
import { IS_OLD_LINE, MANAGER_NAME, RELEASE } from '../release-line.js';
import { mustRun } from '../run.js';
import type { BaseLayers } from './base-layers.js';
import type { Image, ImageStore, Layer } from './image-store.js';
import { SHARED_KUBERNETES, SHARED_NODE } from './shared-programs.js';

export const TEST_IMAGES = {
  busybox: 'rig.invalid/busybox:1',
  client: 'rig.invalid/client:1',
  // Under the name that convert asks for when it is given none.
  nodejs: `docker.io/library/${defaultedImageOf(DEFAULT_SETTINGS, 'nodejs')}`,
};

const CORE_PROGRAMS = ['yurthub', MANAGER_NAME];
const TUNNEL_PROGRAMS = ['yurt-tunnel-server', 'yurt-tunnel-agent'];

export interface KubernetesImages {
  pause: string;
  etcdTag: string;
  everyHost: Image[];
  controlPlane: Image[];
}

/** Images of the local binaries, under the names that kubeadm expects. */
export async function kubernetesImages(
  store: ImageStore,
  { busybox, libc, netfilter, curl }: BaseLayers,
  { dir, version }: KubernetesBinaries,
  isBlank: boolean,
): Promise<KubernetesImages> {
  const list = await mustRun(join(dir, 'kubeadm'), ['config', 'images', 'list', `--kubernetes-version=v${version}`]);
  const nameOf = (program: string): string => list.split('\n').find((name) => name.includes(`/${program}:`))!;
  const imageOf = async (program: string, base = [libc], name = nameOf(program)): Promise<Image> => ({
    name,
    layers: [...base, await store.linkLayer(`${SHARED_KUBERNETES}/${program}`)],
  });
  // kubeadm picks etcd's flags by its tag.
  const etcdTag = `${/\d+\.\d+\.\d+/.exec(await mustRun(join(dir, 'etcd'), ['--version']))![0]}-0`;

  const [proxy, ...controlPlane] = await Promise.all([
    imageOf('kube-proxy', [libc, netfilter]),
    imageOf('etcd', [libc], nameOf('etcd').replace(/[^:]+$/, etcdTag)),
    ...['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((program) => imageOf(program)),
  ]);
  const pause = nameOf('pause');
  const node = await nodejsLayer(store, isBlank);
  const everyHost = [
    proxy,
    { name: pause, layers: [busybox], entrypoint: ['/bin/sleep', '2147483647'] },
    { name: TEST_IMAGES.busybox, layers: [busybox], command: ['sh'] },
    { name: TEST_IMAGES.client, layers: [busybox, curl], command: ['sh'] },
    { name: TEST_IMAGES.nodejs, layers: [busybox, libc, node] },
  ];
  return { pause, etcdTag, everyHost, controlPlane };
}

function nodejsLayer(store: ImageStore, isBlank: boolean): Promise<Layer> {
  const { NODEJS_ROOT } = process.env;
  if (NODEJS_ROOT) return store.layer((root) => cp(NODEJS_ROOT, root, { recursive: true, verbatimSymlinks: true }));
  // `join` runs this image with ctr, whose containers lack the shared mounts.
  return isBlank ? store.programLayer(process.execPath, '/usr/local/bin/node') : store.linkLayer(SHARED_NODE);
}

export interface OpenYurtPrograms {
  hub: 'real' | 'stand-in';
  hasTunnel: boolean;
  dir: string;
}

/** The programs in $OPENYURT_BIN_DIR, or else stand-ins built under `scratch`. */
export async function openYurtPrograms(scratch: string): Promise<OpenYurtPrograms> {
  if (process.env.OPENYURT_BIN_DIR) {
    const dir = resolve(process.env.OPENYURT_BIN_DIR);
    const missing = CORE_PROGRAMS.filter((program) => !existsSync(join(dir, program)));
    if (missing.length > 0) throw new Error(`OPENYURT_BIN_DIR (${dir}) lacks ${missing.join(' and ')}`);
    return { hub: 'real', hasTunnel: TUNNEL_PROGRAMS.every((program) => existsSync(join(dir, program))), dir };
  }
  if (IS_OLD_LINE) throw new Error(`OpenYurt ${RELEASE} has no stand-ins; set OPENYURT_BIN_DIR to its real binaries`);
  const dir = join(scratch, 'stand-ins');
  await mkdir(dir);
  const { buildStandIns } = await import('../stand-ins/index.js');
  await buildStandIns(dir);
  return { hub: 'stand-in', hasTunnel: false, dir };
}

export async function openYurtImages(
  store: ImageStore,
  { busybox, bareShell, libc, netfilter }: BaseLayers,
  { hasTunnel, dir }: OpenYurtPrograms,
): Promise<Image[]> {
  return Promise.all(
    [...CORE_PROGRAMS, ...(hasTunnel ? TUNNEL_PROGRAMS : [])].map(async (program) => ({
      name: `docker.io/openyurt/${program}:${RELEASE}`,
      layers: [
        ...[IS_OLD_LINE ? bareShell : busybox, libc],
        ...(program === 'yurt-tunnel-server' ? [netfilter] : []),
        await store.programLayer(join(dir, program)),
      ],
      entrypoint: [`/usr/local/bin/${program}`],
    })),
  );
}
