import { follow } from '../control-plane/follow.js';
import type { ControlPlane, Json } from '../control-plane/index.js';
import { waitFor } from '../wait.js';
import { type KubeletContext, SimulatedKubelet } from './kubelet.js';
import { DEFAULT_MAX_PODS, nodeObject, type NodeOptions, readyCondition } from './nodes.js';
import type { Verdict } from './pod-status.js';
import { type ServantHandler, type ServantRun, success } from './servant.js';

export type { NodeOptions, ServantHandler, ServantRun, Verdict };

/** Simulated kubelets pay no heed to a pod with this label. */
export const BYSTANDER = 'bystander';

export const isPrePull = ({ metadata }: Json): boolean => metadata.name.startsWith('yurtctl-pre-pull-');

export interface Simulation {
  addNode(options: NodeOptions): Promise<void>;
  /** Resolves once the scheduler's taint agrees. A node that is not Ready starts, ends and deletes no pod. */
  setReady(name: string, ready: boolean): Promise<void>;
  /** Its kubelet writes nothing until `setReady`, and its Node stays as it is. */
  halt(name: string): Promise<void>;
  removeNode(name: string): Promise<void>;
  /** Undefined restores the default, under which every servant succeeds at once. */
  onServant(handler: ServantHandler | undefined): void;
  /** Is asked once for each pod that starts. Without a verdict it gets ready, and a pre-pull pod ends. */
  onPod(handler: ((pod: Json) => Verdict | undefined) | undefined): void;
  /** Ends the wait of the node's servants that could not start, as when a registry comes back. */
  changeVerdict(name: string, verdict: Verdict): void;
  /** One for each servant pod that was admitted, oldest first. */
  servantRuns: ServantRun[];
  /** Throws the first error that a handler or a simulated kubelet met. */
  stop(): Promise<void>;
}

/** Simulated kubelets for a real control plane. They share one watch, and cost nothing while idle. */
export function simulateNodes({ api, version }: Pick<ControlPlane, 'api' | 'version'>): Simulation {
  const kubelets = new Map<string, SimulatedKubelet>();
  const servantRuns: ServantRun[] = [];
  const errors: unknown[] = [];
  let handler: ServantHandler | undefined;
  let podHandler: Parameters<Simulation['onPod']>[0];

  const context: KubeletContext = {
    api,
    onError: (error) => errors.push(error),
    verdictOn: (pod) => podHandler?.(pod) ?? (isPrePull(pod) ? { exitCode: 0 } : undefined),
    async runServant(run) {
      servantRuns.push(run);
      try {
        return (await handler?.(run)) ?? success(run);
      } catch (error) {
        errors.push(error);
        return { exitCode: 1, message: `The simulation's servant handler threw: ${error}` };
      }
    },
  };

  const pods = follow(api, `/api/v1/pods?labelSelector=!${BYSTANDER}`, {
    onChange: (pod) => kubelets.get(pod.spec.nodeName)?.observe(pod),
    onDelete: (pod) => kubelets.get(pod.spec.nodeName)?.forget(pod),
  });

  function kubeletOf(name: string): SimulatedKubelet {
    const kubelet = kubelets.get(name);
    if (!kubelet) throw new Error(`There is no simulated node named ${name}`);
    return kubelet;
  }

  const taintsToAgree = (name: string, ready: boolean) =>
    waitFor(`the taints of ${name} to follow its readiness`, async () => {
      const { spec } = await api.get(`/api/v1/nodes/${name}`);
      return ready !== (spec.taints ?? []).some(({ key }: Json) => key === 'node.kubernetes.io/not-ready');
    });

  return {
    servantRuns,
    onServant: (next) => void (handler = next),
    onPod: (next) => void (podHandler = next),
    halt: (name) => kubeletOf(name).halt(),
    changeVerdict: (name, verdict) => kubeletOf(name).changeVerdict(verdict),

    async addNode(options) {
      const { name, ready = true, maxPods = DEFAULT_MAX_PODS } = options;
      await api.post('/api/v1/nodes', nodeObject(options, version));
      const kubelet = new SimulatedKubelet(context, maxPods);
      kubelets.set(name, kubelet);
      for (const pod of pods.objects.values()) if (pod.spec.nodeName === name) kubelet.observe(pod);
      kubelet.setReady(ready);
      if (!ready) await taintsToAgree(name, ready);
    },

    async setReady(name, ready) {
      const kubelet = kubeletOf(name);
      if (!ready) kubelet.setReady(false);
      await api.patch(`/api/v1/nodes/${name}/status`, { status: { conditions: [readyCondition(ready)] } }, 'strategic');
      kubelet.setReady(ready);
      await taintsToAgree(name, ready);
    },

    async removeNode(name) {
      await kubeletOf(name).halt();
      kubelets.delete(name);
      await api.delete(`/api/v1/nodes/${name}`);
    },

    async stop() {
      await pods.stop();
      await Promise.all([...kubelets.values()].map((kubelet) => kubelet.halt()));
      if (errors.length > 0) throw errors[0];
    },
  };
}
