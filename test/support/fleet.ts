import { mapConcurrently } from '../../src/async.js';
import { snapshotApi } from './api-snapshot.js';
import {
  type AuditEvent,
  type ControlPlane,
  type ControlPlaneOptions,
  type Json,
  startControlPlane,
} from './control-plane/index.js';
import { MANAGER_NAME } from './release-line.js';
import { type NodeOptions, simulateNodes, type Simulation } from './simulation/index.js';
import { waitFor } from './wait.js';
import { isPodReady } from './workloads.js';
import { type JsonRun, succeeded, withJson, yurtctl } from './yurtctl.js';

export const EDGE = 'openyurt.io/is-edge-worker';
export const POOL = 'apps.openyurt.io/nodepool';
export const RECORD = 'yurtctl.openyurt.io/state';
export const SYSTEM = '/api/v1/namespaces/kube-system';
export const JOBS = '/apis/batch/v1/namespaces/kube-system/jobs';
export const MANAGER = `/apis/apps/v1/namespaces/kube-system/deployments/${MANAGER_NAME}`;

const READS = ['get', 'list', 'watch'];

/** A real control plane with simulated nodes, and yurtctl pointed at it. */
export class Fleet {
  private constructor(
    readonly cp: ControlPlane,
    readonly sim: Simulation,
  ) {}

  static async start(nodes: readonly (NodeOptions | string)[], options?: ControlPlaneOptions): Promise<Fleet> {
    const cp = await startControlPlane(options);
    const fleet = new Fleet(cp, simulateNodes(cp));
    await mapConcurrently(nodes, 8, (node) => fleet.sim.addNode(typeof node === 'string' ? { name: node } : node));
    return fleet;
  }

  get api() {
    return this.cp.api;
  }

  async attempt(...args: string[]): Promise<JsonRun> {
    return withJson(await yurtctl(['--kubeconfig', this.cp.kubeconfig, '-o', 'json', ...args]));
  }

  async run(...args: string[]): Promise<JsonRun> {
    return succeeded(await this.attempt(...args));
  }

  /** Runs the work, and gives the requests of yurtctl meanwhile that could have stored something. */
  async writesDuring<T>(work: () => Promise<T>): Promise<{ result: T; writes: AuditEvent[]; requests: AuditEvent[] }> {
    const seen = (await this.cp.auditEvents()).length;
    const result = await work();
    const requests = (await this.cp.auditEvents())
      .slice(seen)
      .filter(({ userAgent }) => userAgent?.startsWith('yurtctl/'));
    const isWrite = ({ verb, objectRef, requestURI }: AuditEvent) =>
      !READS.includes(verb) &&
      !requestURI.includes('dryRun=All') &&
      !/(access|subject)reviews$/.test(objectRef?.resource ?? '');
    return { result, requests, writes: requests.filter(isWrite) };
  }

  async metadataOf(node: string): Promise<{ labels: Json; annotations: Json; resourceVersion: string }> {
    return { annotations: {}, ...(await this.api.get(`/api/v1/nodes/${node}`)).metadata };
  }

  async jobNames(): Promise<string[]> {
    return (await this.api.get(JOBS)).items.map(({ metadata }: Json) => metadata.name);
  }

  /** The nodes that servants ran on since the last call. */
  takeServantNodes(): string[] {
    return this.sim.servantRuns
      .splice(0)
      .map(({ node }) => node)
      .sort();
  }

  create(object: Json): Promise<Json> {
    const { apiVersion, kind, metadata } = object;
    const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
    return this.api.post(
      `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}${scope}/${kind.toLowerCase()}s`,
      object,
    );
  }

  readyPods(app: string, wanted: number): Promise<Json[]> {
    return waitFor(`${wanted} ready pods of ${app}`, async () => {
      const { items } = await this.api.get(`/api/v1/pods?labelSelector=app=${app}`);
      return items.length === wanted && items.every(isPodReady) && items;
    });
  }

  /** Tries again while discovery still lists a group that has just gone. */
  snapshot(): Promise<Record<string, Json>> {
    return waitFor('a snapshot of the API', () => snapshotApi(this.api.get));
  }

  /** Back to plain Kubernetes, for the next test. */
  async reset(): Promise<void> {
    this.sim.onServant(undefined);
    await this.run('revert', '--canary=0', '--window=always');
    this.takeServantNodes();
  }

  async stop(): Promise<void> {
    await this.sim.stop().finally(() => this.cp.stop());
  }
}
