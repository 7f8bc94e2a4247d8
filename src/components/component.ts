import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../cluster/nodes/record.js';
import type { ObjectStep } from '../cluster/objects/steps.js';
import type { Check } from '../findings/check.js';
import type { KubeReader } from '../kube/client.js';
import type { Manifest, ObjectRef } from '../kube/types.js';
import type { ImageName, Release } from '../releases/release.js';
import type { Role } from '../results.js';
import type { Settings } from '../settings/core.js';
import type { Remembered, SettingRecords } from '../settings/setting.js';
import type { ForeignManager } from './manager/foreign.js';

/** What the components need to know of the cluster. */
export interface Layout {
  /** With none, as in a one-node cluster, the cloud components may run anywhere. */
  cloudNodeCount: number;
  pools: readonly string[];
  /** False where someone else has installed yurt-manager. */
  installManager: boolean;
  serverMinor: number;
  /** Only the objects' names matter, so those that others may have made are rendered too. */
  isForNames?: boolean;
}

/** A Deployment or DaemonSet. Its pods have its name as app.kubernetes.io/name. */
export interface ComponentWorkload {
  name: string;
  image?: ImageName;
  /** Pods in the cloud never come to depend on a hub. Those at the edge leave a node with its label. */
  on: Role;
  /** What is lost while a DaemonSet's pod does not run, if a conversion can go on without it. */
  whileDown?: string;
  /** A DaemonSet's pod serves until its successor is ready. It then shares no port of the host. */
  surges?: true;
  /** Where its image has no shell: the arguments with which it ends at once. */
  idleArgs?: string[];
}

export interface Rendering<S, Seen> {
  settings: S;
  release: Release;
  layout: Layout;
  /** Absent where the cluster has not been read. */
  seen?: Seen;
  /** Each template gets the settings, the images and the layout, and these values besides. */
  templates: (paths: readonly string[], values?: object) => Manifest[];
}

export interface Planned<S> {
  settings: S;
  /** Those that the command line gives. */
  given: Partial<S>;
  /** Absent in a first conversion. */
  recorded?: S;
  steps: readonly ObjectStep[];
  foreignManager?: ForeignManager;
}

/** The run that is about to turn a component on. */
export interface Start<S> extends Pick<Planned<S>, 'settings' | 'given' | 'recorded'> {
  nodes: readonly NodeInfo[];
}

/** Why a component cannot work in this cluster. */
export interface UnmetPrecondition<S> {
  /** The settings that leave it out. */
  instead: Partial<S>;
  warning: string;
  /** That leaves an opening, so `check` fails and each convert asks again. Otherwise the settings count as chosen. */
  isOpening?: true;
}

/** What a check of a converted cluster has at hand. */
export interface CheckInput<S = Settings> {
  reader: KubeReader;
  settings: S;
  serverMinor: number;
  nodes: readonly NodeInfo[];
  /** Those of them whose kubelet is behind a hub of ours. */
  edgeNodes: readonly (NodeInfo & { record: EdgeRecord })[];
  /** The uids of the pods on online edge nodes that have not been ready for a while. */
  unreadyPods: () => Promise<ReadonlySet<string>>;
  /** The keys of the settings whose value nobody chose. */
  unchosen: readonly string[];
  /** The command that mends the shared components with these flags, and touches no edge node. */
  repairCommand: (...flags: string[]) => string;
}

export type CheckGroup = 'Cluster' | 'Components' | 'Nodes' | 'Autonomy' | 'Offline';

/** What a run has read of the cluster before it asks the components. */
export interface Known {
  /** The API server's address, as this run reaches it. */
  server: string;
  nodes: readonly NodeInfo[];
  /** Those of them that are cloud nodes, or become so in this run. */
  cloud: readonly NodeInfo[];
  /** The settings in which a pilot's hubs differ. */
  pilot?: Partial<Settings>;
}

/** A shared part of a converted cluster. Plan, apply, readiness, drift, `images`, `manifests` and revert read this. */
export interface Component<S = Settings, Seen = unknown> {
  /** Objects are applied in this order, and deleted in the reverse. */
  rank: number;
  /** Help lists them under "Add-ons". */
  settings?: SettingRecords;
  /** Always, unless given. */
  isWanted?: (settings: S) => boolean;
  /** Asked when it is about to be turned on. */
  precondition?: (
    reader: KubeReader,
    start: Start<S>,
  ) => Promise<UnmetPrecondition<S> | undefined> | UnmetPrecondition<S> | undefined;
  /** Reads what its objects must hold of the cluster. */
  observe?: (reader: KubeReader, settings: S, known: Known) => Promise<Seen>;
  render: (rendering: Rendering<S, Seen>) => Manifest[];
  /** The object goes with a private key, or with what is read from the cluster, so `manifests` leaves it out. */
  needsCluster?: (object: Manifest) => boolean;
  workloads?: (release: Release) => ComponentWorkload[];
  /** Those that no workload of its own runs. */
  otherImages?: readonly ImageName[];
  /** The object is applied only once every workload is ready. */
  isLate?: (ref: ObjectRef, live?: Manifest) => boolean;
  /** It is asked even when it is not wanted. */
  warnings?: (planned: Planned<S>) => (string | false)[];
  checks?: Partial<Record<CheckGroup, readonly Check<CheckInput<S>>[]>>;
}

/** The settings as a component sees them: with its own. */
export type SettingsWith<Own extends SettingRecords> = Settings & Remembered<Own>;

/** The engine is shown neither type, so it cannot come to depend on one. */
export function component<S extends Settings = Settings, Seen = undefined>(record: Component<S, Seen>): Component {
  return record as unknown as Component;
}
