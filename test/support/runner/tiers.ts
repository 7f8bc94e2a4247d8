import { whyNoControlPlane } from '../binaries/index.js';
import { whyNoHosts } from '../kubeadm/requirements.js';
import { debianRootfs } from '../kubeadm/rootfs.js';
import { whyNoVirtualMachines } from '../kubeadm/virtual-host.js';
import { ON_OLDER_TOO } from '../older.js';
import type { Load } from './queue.js';

export interface Tier {
  name: string;
  about: string;
  load: Load;
  /** Fetches what the tier needs. Gives the reason if this machine cannot run it. */
  prepare(): Promise<string | undefined>;
  /** The files that a plain `npm test` runs. */
  quick: string[] | 'all';
  /** The Jest project, if its name is not the tier's. */
  project?: string;
  /** The tier has only these files of its project, and each must run a test. */
  files?: string[];
  /** Its files are so short that they share one Jest process. */
  isOneJob?: true;
  /** It runs only when it is named. */
  isOptIn?: true;
  jestArgs?: string[];
  env?: Record<string, string>;
}

const hub = process.env.OPENYURT_BIN_DIR ? 'the real OpenYurt binaries' : 'stand-ins for the OpenYurt binaries';

const downloads = new Map<string | undefined, Promise<string | undefined>>();
let rootfs: Promise<string> | undefined;

/** One version at a time, since conda's clients lock their cache. */
function prepareControlPlane(version?: string): Promise<string | undefined> {
  const whyNot = downloads.get(version) ?? Promise.all([...downloads.values()]).then(() => whyNoControlPlane(version));
  downloads.set(version, whyNot);
  return whyNot;
}

async function prepareHosts(): Promise<string | undefined> {
  const whyNot = await whyNoHosts();
  if (whyNot) return whyNot;
  const [whyNoBinaries] = await Promise.all([prepareControlPlane(), (rootfs ??= debianRootfs())]);
  return whyNoBinaries;
}

/** The main paths alone, on the oldest Kubernetes that each OpenYurt line works on. */
const older = (kubernetes: string, files: string[]): Tier => ({
  name: 'older',
  about: `a selection of the integration tier, on Kubernetes ${kubernetes}`,
  load: 'light',
  prepare: async () =>
    process.env.KUBERNETES_BIN_DIR ? 'KUBERNETES_BIN_DIR fixes the version' : prepareControlPlane(kubernetes),
  quick: [],
  project: 'integration',
  files,
  jestArgs: [`--testNamePattern=${ON_OLDER_TOO}`],
  env: { KUBERNETES_VERSION: kubernetes },
});

export const TIERS: Tier[] = [
  { name: 'unit', about: 'no cluster', load: 'light', prepare: async () => undefined, quick: 'all', isOneJob: true },
  {
    name: 'integration',
    about: 'real control plane, simulated kubelets',
    load: 'light',
    prepare: prepareControlPlane,
    quick: ['convert', 'check', 'classic', 'pods', 'preflight', 'servant-failures', 'tokens', 'views'],
  },
  older('1.18', ['old-line', 'pods']),
  older('1.22', ['convert']),
  { name: 'e2e', about: `real kubeadm cluster, ${hub}`, load: 'cluster', prepare: prepareHosts, quick: ['convert'] },
  { name: 'shop', about: `a site through outages, ${hub}`, load: 'cluster', prepare: prepareHosts, quick: [] },
  {
    name: 'vm',
    about: `power cuts of virtual machines, ${hub}`,
    load: 'whole machine',
    prepare: whyNoVirtualMachines,
    quick: [],
    isOptIn: true,
    jestArgs: ['--testTimeout=3600000'],
    env: { YURTCTL_SLOWNESS: '6' },
  },
];
