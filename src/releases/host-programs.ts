import { memoized } from '../collections.js';
import { shortHash } from '../hash.js';
import { isNewer, servantScripts, VERSION } from '../package.js';
import type { Release } from './release.js';

/** What a conversion leaves running on a host, apart from the operator's settings. Each Node's record has it. */
export interface HostPrograms {
  digest: string;
  /** The yurtctl that put them there. */
  version: string;
}

// Each Job brings its own copy of these, so a host gains nothing from newer ones.
const OF_ONE_JOB = /^(action-(?!convert\.).*|enter-host|drill|drill-cut|offline-checks|pack-nodejs)\.(sh|mjs)$/;
const ANY_NODE = { name: 'NODE', pool: 'POOL', namespace: 'NAMESPACE' };

/** Comments and blank lines are left out, since a new digest sends a servant to every host. */
export function digestOfPrograms(scripts: Readonly<Record<string, string>>, release: Release): string {
  const code = Object.entries(scripts)
    .filter(([name]) => !OF_ONE_JOB.test(name))
    .map(([name, text]) => [name, text.split('\n').filter((line) => !/^\s*(#(?!!)|$)/.test(line))]);
  return shortHash([code, release.servantEnv, release.hubArgs(ANY_NODE)]);
}

export const hostPrograms = memoized((release: Release): HostPrograms => ({
  digest: digestOfPrograms(servantScripts(), release),
  version: VERSION,
}));

/** Those of a newer yurtctl are never replaced. */
export function areOutdated(programs: HostPrograms | undefined, release: Release): boolean {
  return programs?.digest !== hostPrograms(release).digest && !isNewer(programs?.version);
}
