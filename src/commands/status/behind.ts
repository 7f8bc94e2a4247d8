import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { describeDefaultsDue, hubsBehind } from '../../engine/convergence.js';
import type { Inventory } from '../../engine/inventory.js';
import type { NodeStatus } from '../../engine/nodes/node-status.js';
import { isNewer, VERSION } from '../../package.js';
import type { Change } from '../../results.js';
import { count, shortList } from '../../text.js';

/** What in the cluster is older than this yurtctl. `-o json` prints this as it is. */
export interface Behind {
  /** The version of the older yurtctl that installed the components. Null if they are not older. */
  componentsOf: string | null;
  defaults: Change[];
  /** The nodes whose hosts lack this yurtctl's programs. */
  hosts: string[];
  /** The nodes whose hubs may still read their ConfigMap in its former namespace. */
  unmoved: string[];
}

export function behindIn(
  inventory: Inventory,
  nodes: readonly NodeInfo[],
  nodeStatuses: readonly NodeStatus[],
): Behind | null {
  const { version = 'unknown' } = inventory;
  const componentsOf = version === VERSION || isNewer(inventory.version) ? null : version;
  const defaults = describeDefaultsDue(inventory);
  const hosts = nodeStatuses
    .filter(({ conversion, lacks }) => conversion === 'outdated' && lacks.includes('programs'))
    .map(({ name }) => name);
  const { hubNamespace } = inventory.settings;
  const isMoving = (inventory.formerHubNamespace ?? hubNamespace) !== hubNamespace;
  const unmoved = (isMoving ? hubsBehind(nodes, inventory) : []).map(({ name }) => name);
  const isBehind = componentsOf !== null || defaults.length + hosts.length + unmoved.length > 0;
  return isBehind ? { componentsOf, defaults, hosts, unmoved } : null;
}

export function describeBehind(behind: Behind | null): string[] {
  if (!behind) return [];
  const { componentsOf, defaults, hosts, unmoved } = behind;
  return [
    componentsOf !== null && `the components, which are yurtctl ${componentsOf}'s`,
    defaults.length > 0 && `the defaults of ${defaults.map(({ setting }) => setting.slice(2)).join(', ')}`,
    hosts.length > 0 && `the programs of ${count(hosts.length, 'host')}: ${shortList(hosts)}`,
    unmoved.length > 0 && `${count(unmoved.length, 'hub')} on the former ConfigMap: ${shortList(unmoved)}`,
    '`yurtctl convert` brings them up to date, or says why not',
  ].filter((line) => line !== false);
}
