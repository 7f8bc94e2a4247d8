import { describeDefaultsDue } from '../../engine/convergence.js';
import type { Inventory } from '../../engine/inventory.js';
import type { Standing } from '../../engine/nodes/standing.js';
import { isNewer, VERSION } from '../../package.js';
import type { Change } from '../../results.js';
import { count, sample } from '../../text.js';

/** `-o json` prints this as it is. */
export interface Behind {
  /** The older yurtctl whose components the cluster has. */
  componentsOf: string | null;
  defaults: Change[];
  /** The nodes whose hosts lack this yurtctl's programs. */
  hosts: string[];
}

export function behindIn(inventory: Inventory, standings: readonly Standing[]): Behind | null {
  const { version = 'unknown' } = inventory;
  const componentsOf = version === VERSION || isNewer(inventory.version) ? null : version;
  const defaults = describeDefaultsDue(inventory);
  const hosts = standings
    .filter(({ conversion, lacks }) => conversion === 'outdated' && lacks.includes('programs'))
    .map(({ name }) => name);
  return componentsOf !== null || defaults.length + hosts.length > 0 ? { componentsOf, defaults, hosts } : null;
}

export function describeBehind(behind: Behind | null): string[] {
  if (!behind) return [];
  const { componentsOf, defaults, hosts } = behind;
  return [
    componentsOf !== null && `the components, which are yurtctl ${componentsOf}'s`,
    defaults.length > 0 && `the defaults of ${defaults.map(({ setting }) => setting.slice(2)).join(', ')}`,
    hosts.length > 0 && `the programs of ${count(hosts.length, 'host')}: ${sample(hosts)}`,
    '`yurtctl convert` brings them up to date',
  ].filter((line) => line !== false);
}
