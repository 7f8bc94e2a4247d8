import * as v from 'valibot';
import { filterEntries, groupBy } from '../../collections.js';
import type { SelectedPods } from '../hub/selected-pods.js';
import type { ClusterSlices } from '../hub/slices.js';
import { StateFile } from '../state-file.js';
import type { Backend } from './backend-schema.js';
import { backendsOf, slicesOfBackend } from './backends.js';
import { type SlimService, type SlimSlice, slimSlice } from './live-slices.js';
import { type BackendReport, backendReport, type Site } from './site.js';
import type { ServiceRules } from './table.js';

// Limits the selector's length, since every watch request sends it again.
const MOST_NAMES = 200;
const NO_BACKENDS: BackendReport = { names: [], services: {} };

const nameOf = (key: string): string => key.slice(key.indexOf('/') + 1);

export interface SiteOnlyLinks {
  cluster: Pick<ClusterSlices, 'unwatched' | 'canExclude' | 'exclude' | 'hasCustomSlice'> & {
    informer: Pick<ClusterSlices['informer'], 'values' | 'inGroup'>;
  };
  /** Undefined with --no-readiness-keeper, when no peer reports the site's pods. */
  pods?: Pick<SelectedPods, 'follow'>;
  services: () => SlimService[];
  reachOf: (service: string) => ServiceRules['reach'] | undefined;
  site: () => Site;
  /** Whether a pod of that peer may have this address. */
  isAddressOf: (peer: string, address: string) => boolean;
  onService: (key: string) => void;
}

/**
 * Takes the slices of site-only Services from the site's own agents, so that no other site's are downloaded. Whenever a
 * member of the pool cannot report its backends, the API server's slices are watched again.
 */
export class SiteOnlySlices {
  /** Each node's backends. They are kept on disk, as the hub keeps the other slices. */
  private readonly reports: Map<string, BackendReport>;
  private readonly stateFile: StateFile<Record<string, BackendReport>>;
  /** The slices built here, by NAMESPACE/NAME of each unwatched Service that has a pod at the site. */
  private made = new Map<string, SlimSlice[]>();
  private unwatched: ReadonlySet<string> = new Set();

  constructor(
    stateFolder: string,
    private readonly links: SiteOnlyLinks,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/backends.json`, v.record(v.string(), backendReport));
    this.reports = new Map(Object.entries(this.stateFile.read() ?? {}));
  }

  reportOf(node: string): BackendReport | undefined {
    return this.reports.get(node);
  }

  all(): SlimSlice[] {
    const watched = this.links.cluster.informer.values().filter(({ service }) => !this.unwatched.has(nameOf(service)));
    return watched.concat(...this.made.values());
  }

  of(service: string): SlimSlice[] {
    return this.unwatched.has(nameOf(service))
      ? (this.made.get(service) ?? [])
      : this.links.cluster.informer.inGroup(service);
  }

  /** Call after any change to the Services, the site, or this node's pods. */
  review(): void {
    const { cluster, services } = this.links;
    const site = this.links.site();
    const byName = new Map(groupBy(services(), ({ name }) => nameOf(name)));
    const candidates = this.candidates(byName, site);
    const followed = [...new Set([...candidates, ...cluster.unwatched])].sort();
    this.updateOwnReport(
      followed,
      followed.flatMap((name) => byName.get(name) ?? []),
      site,
    );
    this.updatePeerReports(site);
    this.stateFile.write(Object.fromEntries(this.reports));

    const isReported = (name: string): boolean =>
      this.nodesFor(byName.get(name) ?? [], site).every(
        (node) => this.reports.get(node)?.names.includes(name) && this.isCurrent(node, byName.get(name) ?? [], site),
      );
    const reported = candidates.filter(isReported);
    // A name that no Service has any more stays excluded while there is room, which avoids a relist.
    const unused = cluster.canExclude ? [...cluster.unwatched].filter((name) => !byName.has(name)) : [];
    cluster.exclude([...reported, ...(reported.length + unused.length > MOST_NAMES ? [] : unused)].sort());
    this.makeSlices(byName);
  }

  /**
   * A dead node's pods are not ready, so it matters whether they still exist only to a Service that publishes such
   * pods.
   */
  private isCurrent(node: string, services: readonly SlimService[], { nodes }: Site): boolean {
    const publishes = ({ name, publishesNotReady }: SlimService): boolean =>
      publishesNotReady && this.reports.get(node)?.services[name] !== undefined;
    return nodes.get(node) === 'dead' ? !services.some(publishes) : nodes.get(node) !== 'silent';
  }

  /**
   * Returns the Service names that the watch may exclude. Its selector ignores namespaces, so every Service of a name
   * must qualify. Those with the most slices come first, but displace none that is excluded already, since that would
   * cost a list.
   */
  private candidates(byName: ReadonlyMap<string, SlimService[]>, site: Site): string[] {
    const { cluster, pods, reachOf } = this.links;
    if (!pods || !cluster.canExclude) return [];
    const arePeers = [...site.members].every((node) => site.nodes.has(node));
    const qualifies = ({ name, template }: SlimService): boolean =>
      (reachOf(name) === 'node' || (reachOf(name) === 'pool' && arePeers)) &&
      !!template &&
      !cluster.hasCustomSlice(name);
    const rankOf = (name: string): number => Number(cluster.unwatched.has(name));
    return [...byName]
      .filter(([, same]) => same.every(qualifies))
      .map(([name, same]) => ({ name, size: same.flatMap((one) => cluster.informer.inGroup(one.name)).length }))
      .sort((a, b) => rankOf(b.name) - rankOf(a.name) || b.size - a.size || (a.name < b.name ? -1 : 1))
      .slice(0, MOST_NAMES)
      .map(({ name }) => name);
  }

  private nodesFor(services: readonly SlimService[], { nodeName, members }: Site): string[] {
    return services.some(({ name }) => this.links.reachOf(name) === 'pool') ? [nodeName, ...members] : [nodeName];
  }

  private updateOwnReport(names: string[], services: readonly SlimService[], { nodeName }: Site): void {
    const pods =
      this.links.pods?.follow(services.flatMap(({ template }) => (template ? [template.selector] : []))) ?? 'failed';
    if (pods === 'listing') return;
    if (pods === 'failed') return this.keep(nodeName, NO_BACKENDS);
    const byNamespace = new Map(groupBy(pods, ({ namespace }) => namespace));
    const entries = services.flatMap(({ name, namespace, template }) => {
      const backends = template ? backendsOf(template, byNamespace.get(namespace) ?? []) : [];
      return backends.length > 0 ? [[name, backends] as const] : [];
    });
    this.keep(nodeName, { names, services: Object.fromEntries(entries) });
  }

  private updatePeerReports({ nodeName, nodes, members }: Site): void {
    for (const node of this.reports.keys()) if (node !== nodeName && !members.has(node)) this.reports.delete(node);
    for (const [node, view] of nodes) {
      if (node === nodeName || !members.has(node) || typeof view !== 'object') continue;
      const { names, services } = view.backends ?? NO_BACKENDS;
      const doubted = Object.entries(services)
        .filter(([, backends]) =>
          backends.flatMap(({ addresses }) => addresses).some((one) => !this.links.isAddressOf(node, one)),
        )
        .map(([key]) => nameOf(key));
      this.keep(node, { names: names.filter((name) => !doubted.includes(name)), services });
    }
  }

  /** A node's earlier report of an unwatched Service holds until the node or the API server replaces it. */
  private keep(node: string, { names, services }: BackendReport): void {
    const isNamed = (_: Backend[], key: string): boolean => names.includes(nameOf(key));
    const stands = (_: Backend[], key: string): boolean =>
      !isNamed(_, key) && this.links.cluster.unwatched.has(nameOf(key));
    const earlier = filterEntries(this.reports.get(node)?.services ?? {}, stands);
    this.reports.set(node, { names, services: { ...earlier, ...filterEntries(services, isNamed) } });
  }

  private makeSlices(byName: ReadonlyMap<string, SlimService[]>): void {
    const before = { unwatched: this.unwatched, made: this.made };
    [this.unwatched, this.made] = [this.links.cluster.unwatched, new Map<string, SlimSlice[]>()];
    for (const name of new Set([...before.unwatched, ...this.unwatched]))
      for (const service of byName.get(name) ?? []) {
        const slices = this.unwatched.has(name) ? this.slicesOf(service, before.made) : [];
        if (slices.length > 0) this.made.set(service.name, slices);
        const hasSwitched = before.unwatched.has(name) !== this.unwatched.has(name);
        if (hasSwitched || slices.length > 0 || before.made.has(service.name)) this.links.onService(service.name);
      }
    for (const key of before.made.keys()) if (!this.made.has(key)) this.links.onService(key);
  }

  /** A Service that has just stopped qualifying keeps its slices until the API server's have come. */
  private slicesOf(service: SlimService, before: ReadonlyMap<string, SlimSlice[]>): SlimSlice[] {
    const { name, template } = service;
    if (!template) return before.get(name) ?? [];
    return [...this.reports]
      .flatMap(([node, { services }]) =>
        (services[name] ?? []).flatMap((one) => slicesOfBackend(service, template, node, one)),
      )
      .map(slimSlice);
  }
}
