import type { KubeReader } from '../../kube/client.js';
import { Mirror } from '../../kube/mirror.js';
import type { Labels, Pod } from '../../kube/types.js';
import { type BackendPod, backendPod } from '../endpoints/backends.js';
import { WATCHING } from './informers.js';
import { eventsOf, podOf } from './protobuf.js';

const MOST_VALUES = 100;
const RETRY_MS = 15_000;

/** One label selector that admits what any of these do, and few other pods. */
export function selectorOfAny(selectors: readonly Labels[]): string {
  const key = Object.keys(selectors[0] ?? {}).find((one) => selectors.every((other) => Object.hasOwn(other, one)));
  if (key === undefined) return '';
  const values = [...new Set(selectors.map((selector) => selector[key]))].sort();
  return values.length > MOST_VALUES ? key : `${key} in (${values.join()})`;
}

/** This node's pods that some Services select, as the API server has them. The hub's cache of them skips changes. */
export class SelectedPods {
  private selector?: string;
  private mirror?: Mirror<Pod, BackendPod>;
  private state: 'listing' | 'current' | 'failed' = 'failed';

  constructor(
    private readonly reader: KubeReader,
    private readonly nodeName: string,
    private readonly onChange: () => void,
  ) {}

  /** A new selector starts a new watch. With no selectors there is none. */
  follow(selectors: readonly Labels[]): BackendPod[] | 'listing' | 'failed' {
    const selector = selectors.length > 0 ? selectorOfAny(selectors) : undefined;
    if (selector !== this.selector) this.restart(selector);
    if (!this.mirror) return [];
    return this.state === 'current' ? this.mirror.values() : this.state;
  }

  private restart(labelSelector: string | undefined): void {
    this.mirror?.stop();
    [this.selector, this.state, this.mirror] = [labelSelector, 'listing', undefined];
    if (labelSelector === undefined) return;
    this.mirror = new Mirror(this.reader, {
      ...{ ...WATCHING, path: '/api/v1/pods', slim: backendPod, unpack: eventsOf(podOf) },
      query: { ...WATCHING.query, labelSelector, fieldSelector: `spec.nodeName=${this.nodeName}` },
      keyOf: ({ uid }) => uid,
      onChange: this.onChange,
    });
    void this.start(this.mirror);
  }

  private async start(mirror: Mirror<Pod, BackendPod>): Promise<void> {
    const state = await mirror.start().then(
      () => 'current' as const,
      () => 'failed' as const,
    );
    if (mirror !== this.mirror) return;
    if (state !== this.state) this.onChange();
    this.state = state;
    if (state === 'failed') setTimeout(() => mirror === this.mirror && void this.start(mirror), RETRY_MS).unref();
  }
}
