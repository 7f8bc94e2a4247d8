import { createHash, randomUUID } from 'node:crypto';
import protobuf from 'protobufjs';
import { mapConcurrently } from '../../src/async.js';
import type { ControlPlaneOptions, Json } from './control-plane/index.js';
import { Fleet } from './fleet.js';
import { BYSTANDER, type NodeOptions } from './simulation/index.js';
import { readyCondition } from './simulation/nodes.js';
import { podStatus } from './simulation/pod-status.js';
import { waitFor } from './wait.js';
import { podSpec } from './workloads.js';

const PODS = '/api/v1/namespaces/default/pods';
// The kubelet reports at most this many.
const IMAGES_PER_NODE = 50;
const PUTS_PER_TRANSACTION = 100;
const MAGIC_BYTES = 4;

const digest = (text: string) => createHash('sha256').update(text).digest('hex');

export const edgeNames = (count: number) =>
  Array.from({ length: count }, (_, index) => `edge-${String(index).padStart(4, '0')}`);

/** One control-plane node and `count` workers, of the size that real Nodes have, with pods on each worker. */
export async function startLargeFleet(count: number, podsEach: number, options?: ControlPlaneOptions): Promise<Fleet> {
  const names = edgeNames(count);
  const fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, ...names.map(realisticNode)], options);
  if (podsEach > 0) await addBystanders(fleet, names, podsEach);
  return fleet;
}

export function realisticNode(name: string, index: number): NodeOptions {
  const images = Array.from({ length: IMAGES_PER_NODE }, (_, image) => {
    const repository = `registry.example.com/retail/service-${image}`;
    return { names: [`${repository}@sha256:${digest(repository)}`, `${repository}:v1.${image}.0`], sizeBytes: 1e8 };
  });
  const pressures = ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map((type) => ({
    ...readyCondition(false),
    type,
    reason: `KubeletHasNo${type}`,
  }));
  return {
    name,
    labels: { 'topology.kubernetes.io/region': `region-${index % 5}`, 'example.com/site': `site-${index % 500}` },
    annotations: {
      'kubeadm.alpha.kubernetes.io/cri-socket': 'unix:///run/containerd/containerd.sock',
      'volumes.kubernetes.io/controller-managed-attach-detach': 'true',
      'flannel.alpha.coreos.com/backend-data': `{"VNI":1,"VtepMAC":"${digest(name).slice(0, 12)}"}`,
    },
    status: { images, conditions: [...pressures, readyCondition(true)] },
  };
}

/** Copies of one running pod go straight into etcd: through the API, 50,000 would take longer than the runs. */
export async function addBystanders(
  { api, cp }: Fleet,
  nodes: readonly string[],
  each: number,
  more: Json = {},
): Promise<void> {
  const spec = podSpec('registry.example.com/retail/till:v1.0.0', { nodeName: 'cp', ...more });
  Object.assign(spec.containers[0], {
    env: Array.from({ length: 8 }, (_, index) => ({
      name: `SETTING_${index}`,
      value: digest(`${index}`).slice(0, 24),
    })),
    resources: { requests: { cpu: '10m', memory: '32Mi' }, limits: { memory: '128Mi' } },
    readinessProbe: { httpGet: { path: '/ready', port: 8080 } },
  });
  const created = await api.post(PODS, { metadata: { name: 'model', labels: { [BYSTANDER]: 'true' } }, spec });
  await api.patch(`${PODS}/model/status`, { status: podStatus(created) });
  const etcd = async (call: string, request: object): Promise<Json> =>
    (await fetch(`${cp.etcd}/v3/kv/${call}`, { method: 'POST', body: JSON.stringify(request) })).json();
  const keyOf = (name: string) => btoa(`/registry/pods/default/${name}`);
  const { kvs } = await etcd('range', { key: keyOf('model') });
  const model = Buffer.from(kvs[0].value, 'base64');

  const put = (nodeName: string, index: number) => {
    const name = `till-${index}-${nodeName}`;
    const value = storedPodWith(model, { metadata: { name, uid: randomUUID() }, spec: { nodeName } });
    return { requestPut: { key: keyOf(name), value: value.toString('base64') } };
  };
  const batchSize = Math.floor(PUTS_PER_TRANSACTION / each);
  for (let at = 0; at < nodes.length; at += batchSize) {
    const success = nodes
      .slice(at, at + batchSize)
      .flatMap((node) => Array.from({ length: each }, (_, i) => put(node, i)));
    const reply = await etcd('txn', { success });
    if (!reply.succeeded) throw new Error(`etcd refused the pods: ${JSON.stringify(reply)}`);
  }
  await waitFor('the API server to have seen every pod', async () => {
    const { items } = await api.get(`${PODS}?resourceVersion=0&fieldSelector=spec.nodeName=${nodes.at(-1)}`);
    return items.length === each;
  });
}

const { root } = protobuf.parse(`syntax = "proto3";
  message Envelope { bytes type = 1; bytes object = 2; }
  message Pod { Metadata metadata = 1; Spec spec = 2; }
  message Metadata { string name = 1; string uid = 5; }
  message Spec { string nodeName = 10; }`);

/** In protobuf, as the server stores it, where a field that comes again overrides the first. */
function storedPodWith(model: Buffer, changes: object): Buffer {
  const [Envelope, Pod] = ['Envelope', 'Pod'].map((name) => root.lookupType(name));
  const { type, object } = Envelope.toObject(Envelope.decode(model.subarray(MAGIC_BYTES)));
  const changed = Buffer.concat([object, Pod.encode(changes).finish()]);
  return Buffer.concat([model.subarray(0, MAGIC_BYTES), Envelope.encode({ type, object: changed }).finish()]);
}

/** What a real hub does to its Node, and revert must undo. */
export async function addAutonomyConditions({ api }: Fleet, nodes: readonly string[]): Promise<void> {
  const status = { conditions: [{ type: 'Autonomy', status: 'True' }] };
  await mapConcurrently(nodes, 8, (name) => api.patch(`/api/v1/nodes/${name}/status`, { status }, 'strategic'));
}
