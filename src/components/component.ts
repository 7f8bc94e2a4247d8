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
  /** The number of cloud nodes. With none, as in a one-node cluster, the cloud components may run anywhere. */
  cloudNodeCount: number;
  /** The names of the NodePools to create. */
  pools: readonly string[];
  /** False where someone else has installed yurt-manager. */
  installManager: boolean;
  /** The API server's minor version: 31 for Kubernetes 1.31. */
  serverMinor: number;
  /** Set when the caller needs only the objects' names. Objects that others may have created are then rendered too. */
  isForNames?: boolean;
}

/** A component's Deployment or DaemonSet. */
export interface ComponentWorkload {
  /** The workload's name, which its pods also have as the label app.kubernetes.io/name. */
  name: string;
  /** The image that it runs. Unset if yurtctl does not choose the image, as for local DNS. */
  image?: ImageName;
  /** Where the pods run. Cloud pods never depend on a hub. Edge pods leave a node when it loses the edge label. */
  on: Role;
  /** What is lost while a DaemonSet's pod is down. Set only if a conversion can go on without that pod. */
  whileDown?: string;
  /** The DaemonSet's old pod serves until its successor is ready, so the two must share no host port. */
  surges?: true;
  /** For an image with no shell: arguments that make it exit at once, so that a pod can pre-pull it. */
  idleArgs?: string[];
}

/** The input of `Component.render`. */
export interface RenderInput<S, Seen> {
  /** The cluster's settings, including the component's own. */
  settings: S;
  /** The OpenYurt release being installed. */
  release: Release;
  layout: Layout;
  /** What the component's `observe` returned. Undefined if the cluster was not read, as for `manifests`. */
  seen?: Seen;
  /** Renders the templates at these paths. Each gets the settings, the images, the layout and `values`. */
  templates: (paths: readonly string[], values?: object) => Manifest[];
}

/** A planned conversion: the input of `Component.warnings`. */
export interface WarningsInput<S> {
  /** The settings that this run will apply. */
  settings: S;
  /** The settings given on the command line. */
  given: Partial<S>;
  /** The settings stored in the inventory. Undefined in a first conversion. */
  recorded?: S;
  /** What this run will do to each of the components' objects. */
  steps: readonly ObjectStep[];
  /** The yurt-manager that someone else installed, if there is one. */
  foreignManager?: ForeignManager;
}

/** The run that is about to turn a component on: the input of `Component.precondition`. */
export interface PreconditionInput<S> extends Pick<WarningsInput<S>, 'settings' | 'given' | 'recorded'> {
  nodes: readonly NodeInfo[];
}

/** Why a component cannot work in this cluster. */
export interface UnmetPrecondition<S> {
  /** The settings to use instead, which leave the component out. */
  instead: Partial<S>;
  /** Tells the user what was left out, and why. */
  warning: string;
  /**
   * Set if leaving the component out is a security risk: `check` then fails, and each convert tries again. Otherwise
   * `instead` is stored as if the user had chosen it.
   */
  isOpening?: true;
}

/** The input of a component's checks, which run on a converted cluster. */
export interface CheckInput<S = Settings> {
  /** Read-only access to the API server. */
  reader: KubeReader;
  /** The settings stored in the inventory. */
  settings: S;
  /** The API server's minor version: 31 for Kubernetes 1.31. */
  serverMinor: number;
  /** The nodes that the user selected. Checks in the group Components get every node. */
  nodes: readonly NodeInfo[];
  /** The selected nodes whose kubelet is behind a hub that yurtctl installed, each with its record. */
  edgeNodes: readonly (NodeInfo & { record: EdgeRecord })[];
  /** Returns the uids of the pods that have been unready for a while, on selected edge nodes that are online. */
  unreadyPods: () => Promise<ReadonlySet<string>>;
  /** The keys of the settings whose stored value the user never chose, such as a default that is yet to be applied. */
  unchosen: readonly string[];
  /** Returns a convert command, with these flags, that repairs the shared components and touches no edge node. */
  repairCommand: (...flags: string[]) => string;
}

/** A section of the report that `yurtctl check` prints. */
export type CheckGroup = 'Cluster' | 'Components' | 'Nodes' | 'Autonomy' | 'Offline';

/** What a run has already read of the cluster: the input of `Component.observe`. */
export interface ObserveInput {
  /** The API server's address, as this run reaches it. */
  server: string;
  /** Every node in the cluster. */
  nodes: readonly NodeInfo[];
  /** The nodes that are cloud nodes, or become so in this run. */
  cloud: readonly NodeInfo[];
  /** The settings that a pilot is trying on some hubs, where they differ from the fleet's. */
  pilot?: Partial<Settings>;
}

/**
 * A set of objects that convert installs once for the whole cluster. Plan, apply, readiness, drift, `images`,
 * `manifests` and revert all work from this. To add a component, export it from all.ts. `S` is the settings that it
 * reads, and `Seen` is what its `observe` returns.
 */
export interface Component<S = Settings, Seen = unknown> {
  /** Components are applied from the lowest rank up, and deleted in the reverse order. */
  rank: number;
  /** The component's own settings. Help lists their flags under "Add-ons". */
  settings?: SettingRecords;
  /** Whether these settings turn the component on. Without this, the component is always on. */
  isWanted?: (settings: S) => boolean;
  /** Called when a run is about to turn the component on. Returns why it cannot work here, or undefined if it can. */
  precondition?: (
    reader: KubeReader,
    start: PreconditionInput<S>,
  ) => Promise<UnmetPrecondition<S> | undefined> | UnmetPrecondition<S> | undefined;
  /** Reads from the cluster whatever `render` needs, which gets the result as `seen`. */
  observe?: (reader: KubeReader, settings: S, known: ObserveInput) => Promise<Seen>;
  /** Returns the component's objects, in the order to apply them. */
  render: (rendering: RenderInput<S, Seen>) => Manifest[];
  /** Whether the object depends on a private key or on what `observe` reads, so that `manifests` leaves it out. */
  needsCluster?: (object: Manifest) => boolean;
  /** The Deployments and DaemonSets among the component's objects. */
  workloads?: (release: Release) => ComponentWorkload[];
  /** The images that the component needs besides those of its `workloads`, such as one that the servant unpacks. */
  otherImages?: readonly ImageName[];
  /** Whether the object must be applied only after every workload is ready. */
  isLate?: (ref: ObjectRef, live?: Manifest) => boolean;
  /** Returns warnings for the plan; false entries are dropped. Called even when the component is off. */
  warnings?: (planned: WarningsInput<S>) => (string | false)[];
  /** The checks to add to `yurtctl check`, by section of the report. They run even when the component is off. */
  checks?: Partial<Record<CheckGroup, readonly Check<CheckInput<S>>[]>>;
}

/** The core settings, together with a component's own. */
export type SettingsWith<Own extends SettingRecords> = Settings & Remembered<Own>;

/** Defines a component. Erases its `S` and `Seen` types, so that the engine cannot come to depend on them. */
export function component<S extends Settings = Settings, Seen = undefined>(record: Component<S, Seen>): Component {
  return record as unknown as Component;
}
