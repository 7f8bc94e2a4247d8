import type { KubeReader } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import type { Labels, Pod } from '../../kube/types.js';
import { type BackendPod, backendPod } from '../endpoints/backends.js';
import { WATCHING } from './informers.js';
import { eventsOf, podOf } from './protobuf.js';

const MOST_VALUES = 100;
const RETRY_MS = 15_000;

/** Returns one label selector that matches every pod that any of `selectors` matches, and few others. */
export function selectorOfAny(selectors: readonly Labels[]): string {
  const key = Object.keys(selectors[0] ?? {}).find((one) => selectors.every((other) => Object.hasOwn(other, one)));
  if (key === undefined) return '';
  const values = [...new Set(selectors.map((selector) => selector[key]))].sort();
  return values.length > MOST_VALUES ? key : `${key} in (${values.join()})`;
}

/** This node's pods that some Services select, as the API server has them. The hub's cache of them skips changes. */
export class SelectedPods {
  private selector?: string;
  private informer?: Informer<Pod, BackendPod>;
  private state: 'listing' | 'current' | 'failed' = 'failed';

  constructor(
    private readonly reader: KubeReader,
    private readonly nodeName: string,
    private readonly onChange: () => void,
  ) {}

  /** Returns the selected pods. A changed selector restarts the watch, and an empty list stops it. */
  follow(selectors: readonly Labels[]): BackendPod[] | 'listing' | 'failed' {
    const selector = selectors.length > 0 ? selectorOfAny(selectors) : undefined;
    if (selector !== this.selector) this.restart(selector);
    if (!this.informer) return [];
    return this.state === 'current' ? this.informer.values() : this.state;
  }

  private restart(labelSelector: string | undefined): void {
    this.informer?.stop();
    [this.selector, this.state, this.informer] = [labelSelector, 'listing', undefined];
    if (labelSelector === undefined) return;
    this.informer = new Informer(this.reader, {
      ...{ ...WATCHING, path: '/api/v1/pods', slim: backendPod, unpack: eventsOf(podOf) },
      query: { ...WATCHING.query, labelSelector, fieldSelector: `spec.nodeName=${this.nodeName}` },
      keyOf: ({ uid }) => uid,
      onChange: this.onChange,
    });
    void this.start(this.informer);
  }

  private async start(informer: Informer<Pod, BackendPod>): Promise<void> {
    const state = await informer.start().then(
      () => 'current' as const,
      () => 'failed' as const,
    );
    if (informer !== this.informer) return;
    if (state !== this.state) this.onChange();
    this.state = state;
    if (state === 'failed') setTimeout(() => informer === this.informer && void this.start(informer), RETRY_MS).unref();
  }
}
