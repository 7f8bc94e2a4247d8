import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mapConcurrently } from '../../src/async.js';
import { type Api, connect, type Json } from '../support/control-plane/api.js';
import type { KubeadmCluster } from '../support/kubeadm/index.js';
import { edgeNames, realisticNode } from '../support/large-fleet.js';
import { nodeObject, readyCondition } from '../support/simulation/nodes.js';
import { podStatus } from '../support/simulation/pod-status.js';
import { waitFor } from '../support/wait.js';
import { podSpec } from '../support/workloads.js';

/** A kubelet with no news reports its status once in this time. */
export const REPORT_SECONDS = 300;
export const APP_LABELS = { role: 'stock' };
const PODS = '/api/v1/namespaces/default/pods';
const AT_ONCE = 8;

/** In the upper half of the rig's pod range, with 16 addresses for each node. */
const addressOn = (node: number, offset: number) => `10.244.${128 + (node >> 4)}.${(node & 15) * 16 + offset}`;

/** Nodes with no hosts, beside a real cluster's. Each runs one pod of an app, and reports as a kubelet does. */
export class SimulatedSites {
  isReporting = true;
  private names: string[] = [];
  private version = 1;
  private readonly stopped = new AbortController();
  private readonly reporting: Promise<void>;

  private constructor(
    private readonly api: Api,
    private readonly labelsOf: (node: string) => Record<string, string>,
  ) {
    this.reporting = this.report();
  }

  /** No node downloads another's Lease, so these renew none, and the controller manager is told not to mind. */
  static async open(rig: KubeadmCluster, labelsOf: (node: string) => Record<string, string>): Promise<SimulatedSites> {
    const flag = '--node-monitor-grace-period=24h';
    const manifest = '/etc/kubernetes/manifests/kube-controller-manager.yaml';
    await rig.controlPlane.sh(
      `sed '/- --leader-elect=/a\\    - ${flag}' ${manifest} >/tmp/new; mv /tmp/new ${manifest}`,
    );
    await waitFor('the controller manager to restart', () => rig.controlPlane.sh(`pgrep -f '[k]ube-con.*${flag}'`));
    const api = connect({ server: 'http://localhost', socketPath: join(rig.sandbox.dir, 'api.sock') });
    return new SimulatedSites(api, labelsOf);
  }

  async growTo(count: number): Promise<void> {
    const added = [...edgeNames(count).entries()].slice(this.names.length);
    await mapConcurrently(added, AT_ONCE, async ([index, name]) => {
      await this.api.post('/api/v1/nodes', this.nodeOf(name, index));
      await this.startPod(name, index);
    });
    this.names = edgeNames(count);
    await this.waitForEndpoints();
  }

  /** Replaces every pod, as a DaemonSet's controller and the kubelets would. */
  async release(): Promise<void> {
    const old = this.version++;
    await mapConcurrently([...this.names.entries()], AT_ONCE, async ([index, name]) => {
      for (const gracePeriodSeconds of [30, 0])
        await this.api.delete(`${PODS}/stock-${old}-${name}`, { gracePeriodSeconds });
      await this.startPod(name, index);
    });
    await this.waitForEndpoints();
  }

  /** That many nodes become NotReady, one after another, and then return. */
  async flap(count: number): Promise<void> {
    for (const isReady of [false, true])
      for (const name of this.names.slice(0, count)) {
        await this.patchReady(name, readyCondition(isReady));
        await sleep(500);
      }
  }

  async close(): Promise<void> {
    this.stopped.abort();
    await this.reporting;
    this.api.close();
  }

  private nodeOf(name: string, index: number): Json {
    // With another operating system, it gets no pod of a DaemonSet.
    const node: Json = nodeObject({ ...realisticNode(name, index), operatingSystem: 'simulated' }, '1.34.0');
    Object.assign(node.metadata.labels, this.labelsOf(name));
    // flannel gives no route to a node that lacks its other annotations, so nothing is sent to one.
    node.spec.podCIDR = `${addressOn(index, 0)}/28`;
    return node;
  }

  private async startPod(nodeName: string, index: number): Promise<void> {
    const metadata = { name: `stock-${this.version}-${nodeName}`, labels: APP_LABELS };
    const spec = podSpec('registry.example.com/retail/stock:v1', { nodeName, tolerations: [{ operator: 'Exists' }] });
    const pod = await this.api.post(PODS, { metadata, spec });
    const podIP = addressOn(index, 2 + (this.version % 12));
    await this.api.patch(`${PODS}/${metadata.name}/status`, { status: { ...podStatus(pod), podIP } });
  }

  private async waitForEndpoints(): Promise<void> {
    const path = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
    const isListed = async () => {
      const endpoints = (await this.api.get(path)).items.flatMap((slice: Json) => slice.endpoints ?? []);
      const isNew = ({ targetRef }: Json) => targetRef?.name.startsWith(`stock-${this.version}-edge-`);
      return endpoints.filter(isNew).length === this.names.length;
    };
    await waitFor('the slices to list every pod', isListed, { timeoutMs: 600_000 });
  }

  private patchReady(name: string, condition: Json): Promise<Json> {
    const status = { conditions: [{ type: 'Ready', ...condition }] };
    return this.api.patch(`/api/v1/nodes/${name}/status`, { status }, 'strategic');
  }

  private async report(): Promise<void> {
    for (let second = 0, start = Date.now(); !this.stopped.signal.aborted; second++) {
      const due = this.names.filter((_, at) => this.isReporting && at % REPORT_SECONDS === second % REPORT_SECONDS);
      await Promise.all(due.map((name) => this.patchReady(name, { lastHeartbeatTime: new Date().toISOString() })));
      await sleep(Math.max(0, start + (second + 1) * 1000 - Date.now()));
    }
  }
}
