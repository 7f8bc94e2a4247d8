import { rmSync } from 'node:fs';
import { nodePath } from '../../kube/paths.js';
import { AUTONOMY_CONDITION, AUTONOMY_FLAG, CACHE_FAULT, EDGE_LABEL } from '../../releases/keys.js';
import type { AskHub } from '../hub/client.js';
import { HOST_LOCK } from '../paths.js';
import { type Log, type Run, stampOf } from '../system.js';
import { type HubCache, keyOfKubelet } from './files.js';

/** The hub's list of the files that it once failed to write. */
const HUB_ERRORS = '/var/lib/yurthub/autonomy/aof';
const RESET_EVERY_MS = 3_600_000;

/** Sets a Node annotation, or removes it if the value is empty. Returns whether the API server accepted the patch. */
export async function annotateNode(ask: AskHub, node: string, key: string, value: string): Promise<boolean> {
  const { isFromCloud, status } = await ask({
    ...{ method: 'PATCH', path: nodePath(node) },
    headers: { 'content-type': 'application/merge-patch+json' },
    body: JSON.stringify({ metadata: { annotations: { [key]: value || null } } }),
  });
  return isFromCloud && status === 200;
}

/** Keeps the Node's cache-fault annotation and Autonomy condition up to date. */
export class CacheStatusReporter {
  private reportedFault?: string;
  private stamp = '';
  private wasUnknown = false;
  private resetAt = -Infinity;

  constructor(
    private readonly cache: HubCache,
    private readonly ask: AskHub,
    private readonly host: { run: Run; log: Log },
  ) {}

  /** Annotates the Node, since the hub reports Autonomy=Unknown only on a node whose autonomy has no time limit. */
  async tellFault(fault: string): Promise<void> {
    const value = fault && JSON.stringify({ format: 1, message: fault });
    this.reportedFault ??= this.cache.node()?.metadata.annotations?.[CACHE_FAULT] ?? '';
    if (value === this.reportedFault) return;
    if (await annotateNode(this.ask, this.cache.nodeName, CACHE_FAULT, value)) this.reportedFault = value;
  }

  /** A Node that has changed in the cache shows that the hub is online. */
  hasNodeChanged(): boolean {
    const before = this.stamp;
    this.stamp = stampOf(`${this.cache.root}/${keyOfKubelet('nodes', this.cache.nodeName)}`);
    return before !== '' && this.stamp !== before;
  }

  /** The hub sets the condition only when the kubelet reads its Node, which a running kubelet hardly ever does. */
  async keepCondition(): Promise<void> {
    const node = this.cache.node();
    if (!node) return;
    const { annotations, labels } = node.metadata;
    const wanted = annotations?.[AUTONOMY_FLAG] === 'true' && labels?.[EDGE_LABEL] !== 'false' ? 'True' : 'False';
    if (this.condition() !== wanted)
      await this.ask({ path: nodePath(this.cache.nodeName), headers: { 'user-agent': 'kubelet/yurtctl-agent' } });
  }

  /** Resets the hub's errors. One failed file that is never rewritten, such as an Event's, keeps Autonomy Unknown. */
  async clearOldErrors(): Promise<void> {
    const isLasting = this.wasUnknown;
    this.wasUnknown = this.condition() === 'Unknown';
    if (!isLasting || !this.wasUnknown || performance.now() - this.resetAt < RESET_EVERY_MS) return;
    rmSync(HUB_ERRORS, { force: true });
    const restart = ['systemctl', 'try-restart', 'yurthub.service'];
    if (!(await this.host.run(['flock', '--nonblock', HOST_LOCK, ...restart])).isOk) return;
    this.resetAt = performance.now();
    this.host.log('restarted the hub, which still reported errors of a cache that is sound again');
  }

  private condition(): string | undefined {
    return this.cache.node()?.status?.conditions?.find(({ type }) => type === AUTONOMY_CONDITION)?.status;
  }
}
