import { pause } from '../../async.js';
import { type NodeInfo, slimNode } from '../../cluster/nodes/nodes.js';
import { randomText } from '../../cluster/tokens/servant-tokens.js';
import { formatDuration } from '../../duration.js';
import { messageOf, Refusal, YurtctlError } from '../../errors.js';
import type { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { nodePath, objectPath } from '../../kube/paths.js';
import type { Manifest, Node } from '../../kube/types.js';
import { readScript } from '../../package.js';
import { explainWait, type WaitOptions } from '../../waiting.js';
import { createOrFind } from '../create-job.js';
import { renderOne } from '../job.js';
import { inNamespace, type JobInfo, JOBS, slimCreateFailure, slimJob } from '../observed.js';
import { type Resources, servantResources } from '../resources.js';
import { Download, slimCollectorPod } from './download.js';
import { Encryption } from './encryption.js';
import type { Part } from './parts.js';

// The size limit of a download: about 100 MB, all of which etcd keeps until it is next compacted.
const MOST_PIECES = 667;
// A connected kubelet accepts a pod within a second.
const SILENT_AFTER_MS = 10_000;
// How long a pod that runs may send nothing. By default a minute, in which a link of 30 kbit/s carries a piece.
const STALL = { shareOfTimeout: 1 / 5, leastMs: 20_000 };
// How often a wait reports progress, and checks that the node is still online.
const REVIEW_EVERY_MS = 10_000;
const ASK_WHY_EVERY_MS = 2000;
const LOOK_EVERY_MS = 50;
const SCRIPT =
  'servant/common servant/kubelet servant/api servant/checks log-collector/sources log-collector/send'.split(' ');
const WHILE_OFFLINE =
  'Check its power and uplink. If they are fine, its hub may be dead: the node then leaves that by itself within ten minutes. Its journal keeps until it is back.';
const WHILE_HUNG =
  'Its disk or its journal may hang. If it is only slow, raise --timeout. A node may be silent for a fifth of that time.';

/** A request for one node's logs: what to fetch, and how the collector's pod is to run. */
export interface LogRequest {
  node: NodeInfo;
  parts: readonly Part[];
  /** A separator line that comes before each part, if there are several. */
  boundary?: string;
  sinceMs?: number;
  tail?: number;
  image: string;
  imagePullSecret: string;
  /** The hub's API server addresses, for a host whose kubelet cannot reach the server. */
  serverAddr: readonly string[];
}

/** Fetches logs from hosts that accept no inbound connection, one Job per request. It needs no lock or inventory. */
export class LogCollector {
  private readonly encryption = Encryption.create();
  private resources: Promise<Resources> | undefined;

  constructor(
    private readonly client: KubeClient,
    private readonly patience: WaitOptions,
  ) {}

  /** Returns the logs. The Job is deleted first, so a slow reader keeps nothing in the cluster. */
  async fetch(order: LogRequest): Promise<AsyncIterable<Buffer>> {
    const { client, patience } = this;
    requireReachable(order.node);
    const name = `yurtctl-courier-${randomText(8)}`;
    const download = new Download();
    const pods = new Informer(client, {
      path: inNamespace('Pod'),
      query: { labelSelector: `job-name=${name}` },
      slim: slimCollectorPod,
      onChange: (pod, isGone) => download.take(pod, isGone),
    });
    const path = objectPath({ ...JOBS, name });
    const [manifest] = await Promise.all([this.jobFor(name, order), pods.start()]);
    try {
      const job = slimJob(await createOrFind(client, manifest, patience.signal));
      const remove = (): Promise<unknown> =>
        client.delete(path, {}).catch((error: unknown) => {
          patience.emit({ type: 'warning', message: `Job ${name} will go by itself: ${messageOf(error)}` });
        });
      await this.awaitDownload(job, download).finally(remove);
    } finally {
      pods.stop();
    }
    return opened(await this.encryption, download.pieces, order.node.name);
  }

  private async jobFor(name: string, order: LogRequest): Promise<Manifest> {
    const { node, parts, boundary = '', sinceMs, tail, image, imagePullSecret, serverAddr } = order;
    const [resources, { publicKey }] = await Promise.all([
      (this.resources ??= servantResources(this.client)),
      this.encryption,
    ]);
    return renderOne('log-collector/job', {
      ...{ name, node: node.name, image, imagePullSecret, resources },
      timeoutSeconds: Math.ceil(this.patience.timeoutMs / 1000) + 5,
      enter: readScript('servant/enter-host.sh'),
      script: SCRIPT.map((file) => readScript(`${file}.sh`)).join(''),
      env: {
        NODE_NAME: node.name,
        SERVER_ADDR: serverAddr.join(),
        PARTS: parts.map((part) => part.join(' ')).join('\n'),
        BOUNDARY: boundary,
        SINCE_SECONDS: sinceMs === undefined ? '' : String(Math.ceil(sinceMs / 1000)),
        TAIL: String(tail ?? ''),
        MOST_PIECES: String(MOST_PIECES),
        PUBLIC_KEY: publicKey,
      },
    });
  }

  private async awaitDownload(job: JobInfo, download: Download): Promise<void> {
    const { timeoutMs, signal, emit } = this.patience;
    const tell = explainWait(emit, job.node);
    const startedAt = Date.now();
    const stallMs = Math.max(timeoutMs * STALL.shareOfTimeout, STALL.leastMs);
    let [podCameAt, askedAt, reviews] = [Infinity, startedAt, 0];
    let createFailure: string | undefined;
    while (!download.isWhole(job, createFailure)) {
      signal.throwIfAborted();
      const { pod, pieces } = download;
      if (pod) podCameAt = Math.min(podCameAt, Date.now());
      if (pod && !pod.isTakenUp && pieces.length === 0 && Date.now() > podCameAt + SILENT_AFTER_MS) {
        const message = `${job.node} does not answer: its kubelet has not taken a pod in ${formatDuration(SILENT_AFTER_MS)}`;
        throw new YurtctlError('NodeOffline', message, WHILE_OFFLINE);
      }
      const why = whySlow(download);
      if (Date.now() > startedAt + timeoutMs) {
        const message = `${job.node} had not sent its logs after ${formatDuration(timeoutMs)}: ${why}`;
        throw new YurtctlError('Timeout', message, 'Raise --timeout, or ask for less with --since or --tail.');
      }
      if (Date.now() > download.advancedAt + stallMs) {
        await this.requireOnline(job.node);
        const message = `${job.node} has sent nothing for ${formatDuration(stallMs)}: ${why}`;
        throw new YurtctlError('NodeHung', message, WHILE_HUNG);
      }
      if (Date.now() > startedAt + (reviews + 1) * REVIEW_EVERY_MS) {
        reviews++;
        // Only a Pending pod depends on its kubelet. A running one can send without it.
        if (pod?.phase === 'Pending') await this.requireOnline(job.node);
      }
      if (!pod && Date.now() > askedAt + ASK_WHY_EVERY_MS) {
        const query = { fieldSelector: `reason=FailedCreate,involvedObject.uid=${job.uid}` };
        createFailure = (await this.client.list(inNamespace('Event'), query, slimCreateFailure)).items[0]?.message;
        askedAt = Date.now();
      }
      tell(reviews > 0 ? `${why}, after ${formatDuration(reviews * REVIEW_EVERY_MS)}` : why);
      await pause(LOOK_EVERY_MS, signal);
    }
  }

  /** Throws if the node is offline. An error in reading the Node proves nothing, and is ignored. */
  private async requireOnline(name: string): Promise<void> {
    const node = await this.client.get<Node>(nodePath(name), { once: true }).catch(() => undefined);
    if (node) requireReachable(slimNode(node));
  }
}

/** Throws for a non-Linux or silent node. One that reports NotReady can still run a pod, and its logs are wanted. */
function requireReachable({ name, os, isSilent, offlineSince }: NodeInfo): void {
  if (os !== 'linux') throw new Refusal('NotLinux', `${name} does not run Linux`, 'Use `kubectl logs` for its pods.');
  if (!isSilent) return;
  const since = offlineSince === undefined ? '' : `, since ${offlineSince}`;
  throw new YurtctlError('NodeOffline', `${name} is offline${since}`, WHILE_OFFLINE);
}

function whySlow({ pod, pieces }: Download): string {
  const megabytes = pieces.reduce((sum, { length }) => sum + length, 0) / 1e6;
  if (pieces.length > 0) return `${megabytes.toFixed(1)} MB have come`;
  if (!pod) return 'the Job controller has made no pod';
  if (!pod.isTakenUp) return 'its kubelet has not taken the pod';
  return pod.phase === 'Pending' ? 'the node may be pulling the image' : 'it is reading its logs';
}

async function* opened(encryption: Encryption, pieces: readonly Buffer[], node: string): AsyncGenerator<Buffer> {
  try {
    yield* encryption.open(pieces);
  } catch (error) {
    const message = `What ${node} sent is damaged: ${messageOf(error)}`;
    throw new YurtctlError('ParcelDamaged', message, 'Run the same command again.');
  }
}
