import * as v from 'valibot';
import { mapValues } from '../../collections.js';
import type { Pod } from '../../kube/types.js';
import { isAddress } from '../network.js';
import { folderOf, hasFolder } from '../pods/folder.js';
import { StateFile } from '../state-file.js';
import { type NodeReport, type PodState, podState } from './site.js';

// A kubelet that finds a difference sends its patch at once.
const PATCH_FOLLOWS_WITHIN_MS = 5000;
// A kubelet that restarts reports running pods as not ready, until it has probed them again. Probes default to every 10
// s.
const REPROBED_WITHIN_MS = 15_000;

const stored = v.object({
  /** `folder` is the pod's name under the kubelet's root. */
  pods: v.record(v.string(), v.object({ state: podState, folder: v.string() })),
  isComplete: v.boolean(),
});

type Addresses = { ip: string; $patch?: string }[];

/** A pod's status, or a strategic merge patch of one. */
interface Status {
  conditions?: { type: string; status?: string }[] | null;
  podIPs?: Addresses | null;
  '$setElementOrder/podIPs'?: Addresses;
}

interface Seen {
  state: PodState;
  folder: string;
}

const UNKNOWN: PodState = { isReady: false, addresses: [] };

/**
 * Tracks the pod status that this node's kubelet reports, online or not. The kubelet reads a pod, and then patches only
 * the difference. Offline the hub applies no patch, so each is relative to that read, not to the previous patch.
 */
export class OwnPods {
  private readonly stateFile: StateFile<v.InferOutput<typeof stored>>;
  private readonly known: v.InferOutput<typeof stored>;
  /** The kubelet's last read of each pod, by NAMESPACE/NAME. */
  private readonly lastRead = new Map<string, Seen & { uid: string; timer: NodeJS.Timeout }>();
  /** By uid: the reports that are held back while a restarted kubelet probes its pods. */
  private held?: Map<string, Seen>;

  constructor(
    memoryFolder: string,
    isBoot: boolean,
    private readonly onChange: () => void,
    private readonly patchFollowsWithinMs = PATCH_FOLLOWS_WITHIN_MS,
  ) {
    this.stateFile = new StateFile(`${memoryFolder}/pods.json`, stored);
    this.known = this.stateFile.read() ?? { pods: {}, isComplete: isBoot };
    this.stateFile.write(this.known);
  }

  report(): NodeReport {
    return { pods: mapValues(this.known.pods, ({ state }) => state), isComplete: this.known.isComplete };
  }

  noteRead(key: string, body: string): void {
    const { metadata, status = {} } = JSON.parse(body) as Pod;
    const { uid = '' } = metadata;
    const read = { state: patched(UNKNOWN, status), folder: folderOf(metadata) };
    clearTimeout(this.lastRead.get(key)?.timer);
    // With no difference there is no patch, and then the pod is as it was read.
    const timer = setTimeout(() => this.note(uid, read, read.state), this.patchFollowsWithinMs).unref();
    this.lastRead.set(key, { ...read, uid, timer });
  }

  notePatch(key: string, body: string): void {
    const { metadata, status = {} } = JSON.parse(body) as { metadata?: { uid?: string }; status?: Status };
    const read = this.lastRead.get(key);
    const uid = metadata?.uid ?? read?.uid ?? '';
    // The read may have passed through the agent that ran before this one.
    const base = read?.uid === uid ? read : this.known.pods[uid];
    clearTimeout(read?.timer);
    if (base) this.note(uid, base, patched(base.state, status));
  }

  noteKubeletStart(withinMs = REPROBED_WITHIN_MS): void {
    if (this.held) return;
    this.held = new Map();
    setTimeout(() => this.release(), withinMs).unref();
  }

  /** Applies the reports that were held back. Also called at shutdown, since the next agent would not get them. */
  release(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const [uid, { state, folder }] of held) this.keep(uid, state, folder);
  }

  /**
   * A pod that was evicted offline has no folder, and is still listed in its Services. `isCached` takes NAMESPACE/NAME.
   */
  forgetDeparted(kubeletRoot: string, isCached: (key: string) => boolean): void {
    for (const [key, { folder }] of this.lastRead)
      if (!hasFolder(kubeletRoot, folder) && !isCached(key)) this.lastRead.delete(key);
    const spokenOf = new Set([...this.lastRead.values()].map(({ folder }) => folder));
    const isThere = ({ folder }: { folder: string }): boolean => spokenOf.has(folder) || hasFolder(kubeletRoot, folder);
    const kept = Object.entries(this.known.pods).filter(([, pod]) => isThere(pod));
    if (kept.length === Object.keys(this.known.pods).length) return;
    this.known.pods = Object.fromEntries(kept);
    this.publish();
  }

  private note(uid: string, base: Seen, state: PodState): void {
    // After a boot no pod runs, whatever the cache says.
    const before = this.known.pods[uid] ?? (this.known.isComplete ? undefined : base);
    const isHeld = this.held !== undefined && before?.state.isReady === true && !state.isReady;
    if (isHeld) this.held?.set(uid, { state, folder: base.folder });
    else this.held?.delete(uid);
    this.keep(uid, isHeld ? before.state : state, base.folder);
  }

  private keep(uid: string, state: PodState, folder: string): void {
    if (JSON.stringify(this.known.pods[uid]?.state) === JSON.stringify(state)) return;
    this.known.pods[uid] = { state, folder };
    this.publish();
  }

  private publish(): void {
    this.stateFile.write(this.known);
    this.onChange();
  }
}

function patched(base: PodState, status: Status): PodState {
  const ready = status.conditions?.find(({ type }) => type === 'Ready')?.status;
  // The order names every address that is left.
  const listed = status['$setElementOrder/podIPs'] ?? status.podIPs;
  return {
    isReady: ready === undefined ? base.isReady : ready === 'True',
    addresses:
      listed === undefined
        ? base.addresses
        : (listed ?? []).flatMap(({ ip, $patch }) => (!$patch && isAddress(ip) ? [ip] : [])),
  };
}
