import * as v from 'valibot';
import { shortHash } from '../../hash.js';
import type { EndpointSlice } from '../../kube/types.js';
import { StateFile } from '../state-file.js';
import type { Site } from './site.js';

/** A pod's membership of one Service: the slice, in JSON, with only that pod's endpoint. */
const place = v.object({ service: v.string(), node: v.string(), uid: v.string(), slice: v.string() });

type Place = v.InferOutput<typeof place>;

/**
 * Keeps a pod's endpoints for its replacement while its node reports a swap. An evicted pod leaves its Services, and
 * only the control plane could add the new one. A node thus gets no endpoint that the API server has not given it.
 */
export class StandIns {
  private readonly stateFile: StateFile<Record<string, Place>>;
  /** The saved endpoints, by the name of the slice that serves each. */
  private readonly places: Map<string, Place>;

  constructor(stateFolder: string) {
    this.stateFile = new StateFile(`${stateFolder}/stand-ins.json`, v.record(v.string(), place));
    this.places = new Map(Object.entries(this.stateFile.read() ?? {}));
  }

  services(): string[] {
    return [...this.places.values()].map(({ service }) => service);
  }

  /** Returns the Service's slices in their order, and after them one for each stand-in that they do not list. */
  addTo(service: string, slices: readonly EndpointSlice[], site: Site): EndpointSlice[] {
    this.keepPlaces(service, slices, site);
    const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
    const added = [...this.places.values()].flatMap(({ service: own, node, uid, slice }): EndpointSlice[] => {
      const standIn = own === service && swapsOn(site, node)?.get(uid);
      if (!standIn || endpoints.some((one) => one.targetRef?.uid === standIn && !one.conditions?.terminating))
        return [];
      const kept = JSON.parse(slice) as EndpointSlice;
      const unproven = { targetRef: { kind: 'Pod', uid: standIn }, conditions: { ready: false, serving: false } };
      return [{ ...kept, endpoints: (kept.endpoints ?? []).map((one) => ({ ...one, ...unproven })) }];
    });
    if (added.length === 0) return [...slices];
    const serving = added.map((slice) => slice.endpoints?.[0]?.targetRef?.uid);
    const others = slices.map((slice) => ({
      ...slice,
      endpoints: (slice.endpoints ?? []).filter(({ targetRef }) => !serving.includes(targetRef?.uid)),
    }));
    return [...others, ...added];
  }

  private keepPlaces(service: string, slices: readonly EndpointSlice[], site: Site): void {
    const before = [...this.places.keys()].join();
    for (const [name, { service: own, node, uid }] of this.places)
      if (own === service && (!site.nodes.has(node) || swapsOn(site, node)?.has(uid) === false))
        this.places.delete(name);
    for (const slice of slices)
      for (const endpoint of slice.endpoints ?? []) {
        const { nodeName: node = '', targetRef: { uid = '' } = {} } = endpoint;
        if (!swapsOn(site, node)?.has(uid)) continue;
        const { namespace, labels } = slice.metadata;
        const name = `yurtctl-stand-in-${shortHash([service, uid, slice.addressType])}`;
        const alone = { ...slice, metadata: { name, namespace, uid: name, labels }, endpoints: [endpoint] };
        this.places.set(name, { service, node, uid, slice: JSON.stringify(alone) });
      }
    if ([...this.places.keys()].join() !== before) this.stateFile.write(Object.fromEntries(this.places));
  }
}

/** Returns undefined if the node has not reported. */
function swapsOn({ nodes }: Site, node: string): ReadonlyMap<string, string> | undefined {
  const view = nodes.get(node);
  return typeof view === 'object' ? new Map(Object.entries(view.swaps ?? {})) : undefined;
}
