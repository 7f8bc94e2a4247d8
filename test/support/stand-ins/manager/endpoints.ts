import type { Api, Json } from '../../control-plane/api.js';
import { inform } from './controller.js';
import { hasAutonomyMark } from './pod-binding.js';

/** Whether the hooks take a not-ready endpoint for ready. */
export type Excuser = (endpoint: Json) => Promise<boolean>;

/** As in the real manager, the node's being online and the pod's own probes do not come into it. */
export function excuser(api: Api): Excuser {
  let caches: Promise<Map<string, Json>[]> | undefined;
  return async ({ nodeName, targetRef }) => {
    if (!nodeName || !targetRef) return false;
    const [nodes, pods] = await (caches ??= Promise.all([inform(api, '/api/v1/nodes'), inform(api, '/api/v1/pods')]));
    const containers: Json[] = pods!.get(`${targetRef.namespace}/${targetRef.name}`)?.status.containerStatuses ?? [];
    const isCrashing = containers.some(({ state }) => state?.waiting?.reason === 'CrashLoopBackOff');
    return nodes!.has(nodeName) && hasAutonomyMark(nodes!.get(nodeName)) && !isCrashing;
  };
}

export async function patchForEndpoints({ subsets = [] }: Json, isExcused: Excuser): Promise<Json[]> {
  const patch = [];
  for (const [index, { addresses = [], notReadyAddresses = [], ports }] of subsets.entries()) {
    const value = { addresses: [...addresses], notReadyAddresses: [] as Json[], ports };
    for (const address of notReadyAddresses)
      value[(await isExcused(address)) ? 'addresses' : 'notReadyAddresses'].push(address);
    patch.push({ op: 'replace', path: `/subsets/${index}`, value });
  }
  return patch;
}

export async function patchForSlice({ endpoints }: Json, isExcused: Excuser): Promise<Json[]> {
  const patch = [];
  for (const [index, endpoint] of (endpoints ?? []).entries()) {
    const { conditions } = endpoint;
    if (conditions.ready || conditions.terminating || !(await isExcused(endpoint))) continue;
    for (const name of ['ready', 'serving'].filter((name) => name in conditions))
      patch.push({ op: 'replace', path: `/endpoints/${index}/conditions/${name}`, value: true });
  }
  return patch;
}
