import { existsSync, statfsSync } from 'node:fs';
import { fullName } from '../../cluster/pods/images.js';
import { messageOf } from '../../errors.js';
import type { HubCache } from '../cache/files.js';
import type { AgentContext } from '../context.js';
import { type Containerd, readContainerd } from '../daemons/containerd.js';
import { readKubelet } from '../daemons/kubelet.js';
import { AGENT_RUN_DIR, SITE_STATE } from '../paths.js';
import { stampOf } from '../system.js';
import { hasRoom } from './disk-pressure.js';
import { HeldImages, imagesOf } from './images.js';
import { NewerFields } from './newer-fields.js';
import { PodRestarter } from './restarter.js';
import { StuckPods } from './stuck.js';

// containerd unpacks an image after it has stored the last layer.
const UNPACKS_WITHIN_MS = 600_000;

/** Ensures that this node's pods can start again offline. */
export class PodKeeper {
  readonly stuck: StuckPods;
  readonly newerFields: NewerFields;
  private readonly restarter: PodRestarter;
  private readonly images: HeldImages;
  private runtime?: Containerd | 'other-runtime';
  private heldFor?: string;
  private stamps?: { layers: string; records: string };
  private pulledAt = -Infinity;

  constructor(
    private readonly context: AgentContext,
    private readonly cache: HubCache,
  ) {
    this.stuck = new StuckPods(cache);
    this.newerFields = new NewerFields(SITE_STATE, cache, context.hub.ask);
    this.images = new HeldImages(context, { state: SITE_STATE, scratch: `${AGENT_RUN_DIR}/image` });
    const remedies = {
      disksHaveRoom: () => this.disksHaveRoom(),
      restoreImages: () => this.images.restore().catch((error: unknown) => context.log(messageOf(error))),
    };
    this.restarter = new PodRestarter(this.stuck, remedies, context);
  }

  restartStuck(): Promise<void> {
    return this.restarter.look();
  }

  /** Holds the pods' images. Without `havePodsChanged` it does not reread the pods, which saves an idle host work. */
  async keepImages(havePodsChanged: boolean): Promise<void> {
    const runtime = (this.runtime ??= await readContainerd(this.context.run));
    if (typeof runtime !== 'object') return;
    await this.syncNewImages(runtime.root);
    if (!havePodsChanged && this.heldFor !== undefined) return;
    const pods = this.cache.pods();
    const names = [fullName(runtime.sandboxImage), ...imagesOf(pods)];
    // An id changes when an image is first pulled, and when its tag has moved.
    const ids = pods.flatMap(({ status }) => status?.containerStatuses ?? []).map(({ imageID }) => imageID);
    const [before, wanted] = [this.heldFor, [...new Set([...names, ...ids])].sort().join()];
    if (wanted === before || pods.length === 0) return;
    this.heldFor = undefined;
    await this.images.hold(names);
    if (before === undefined) await this.images.restore();
    this.heldFor = wanted;
  }

  /** containerd fsyncs an image's record but not its files, so after a power cut it would use empty files for good. */
  private async syncNewImages(root: string): Promise<void> {
    const before = this.stamps;
    this.stamps = {
      layers: stampOf(`${root}/io.containerd.content.v1.content/blobs/sha256`),
      records: stampOf(`${root}/io.containerd.metadata.v1.bolt/meta.db`),
    };
    if (before && before.layers !== this.stamps.layers) this.pulledAt = performance.now();
    if (before?.records !== this.stamps.records && performance.now() - this.pulledAt < UNPACKS_WITHIN_MS)
      await this.context.run(['sync', '-f', root]);
  }

  private async disksHaveRoom(): Promise<boolean> {
    const kubelet = await readKubelet(this.context.run);
    const images = typeof this.runtime === 'object' ? this.runtime.root : '/var/lib/containers';
    const folders = [this.context.config.kubeletRoot, images].filter((folder) => existsSync(folder));
    return kubelet !== undefined && folders.every((folder) => hasRoom(kubelet.text, statfsSync(folder)));
  }
}
