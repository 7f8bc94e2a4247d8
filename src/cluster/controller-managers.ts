import { mapConcurrently } from '../async.js';
import { type KubeReader, SIDE_WIDTH } from '../kube/client.js';
import { podPath } from '../kube/paths.js';
import type { Pod } from '../kube/types.js';
import { NAMESPACE } from '../releases/keys.js';
import type { NodeInfo } from './nodes/nodes.js';

/** A kube-controller-manager that runs as a static pod. */
export interface ControllerManager {
  node: NodeInfo;
  runsNodeController: boolean;
  /** The pod's command has exactly the --controllers flag that a servant adds. */
  looksSwitchedByUs: boolean;
}

export function controllerManagerPod(node: string): { namespace: string; name: string } {
  return { namespace: NAMESPACE, name: `kube-controller-manager-${node}` };
}

export async function findControllerManagers(
  reader: KubeReader,
  nodes: readonly NodeInfo[],
): Promise<ControllerManager[]> {
  const found = await mapConcurrently(nodes, SIDE_WIDTH, async (node) => {
    const pod = await reader.find<Pod>(podPath(controllerManagerPod(node.name)));
    if (pod?.metadata.annotations?.['kubernetes.io/config.mirror'] === undefined) return [];
    const words = (pod.spec?.containers ?? []).flatMap(({ command = [], args = [] }) => [...command, ...args]);
    const looksSwitchedByUs = words.some((word) => /^--controllers=-nodelifecycle(,\*)?$/.test(word));
    return [{ node, runsNodeController: runsNodeController(words), looksSwitchedByUs }];
  });
  return found.flat();
}

/**
 * Whether these arguments leave the node lifecycle controller on. Repeated lists add up, and the first mention wins.
 */
export function runsNodeController(words: readonly string[]): boolean {
  const listed = listFlag(words, '--controllers');
  const mention = listed.find((item) => /^-?(nodelifecycle|node-lifecycle-controller)$/.test(item));
  return mention === undefined ? listed.length === 0 || listed.includes('*') : !mention.startsWith('-');
}

/** Returns the items of a list flag from all its occurrences, since pflag joins them. */
export function listFlag(args: readonly string[], name: string): string[] {
  return args.flatMap((arg, index) => {
    const value = arg === name ? args[index + 1] : arg.startsWith(`${name}=`) ? arg.slice(name.length + 1) : undefined;
    return value?.split(',').map((item) => item.trim()) ?? [];
  });
}
