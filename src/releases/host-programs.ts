import { memoized } from '../collections.js';
import { shortHash } from '../hash.js';
import { isNewer, servantScripts, VERSION } from '../package.js';
import type { Release } from './release.js';

/** What a conversion leaves running on a host, apart from the operator's settings. Each Node's record has it. */
export interface HostPrograms {
  digest: string;
  /** The version of the yurtctl that installed the programs. */
  version: string;
}

// Scripts that only a Job runs. Each Job brings its own copy, so a change to them need not update any host.
const JOB_ONLY_SCRIPTS = /^(action-(?!convert\.).*|enter-host|drill|drill-cut|offline-checks|pack-nodejs)\.(sh|mjs)$/;
const ANY_NODE = { name: 'NODE', pool: 'POOL', namespace: 'NAMESPACE' };

/** Comments and blank lines are left out, since a new digest sends a servant to every host. */
export function digestOfPrograms(scripts: Readonly<Record<string, string>>, release: Release): string {
  const code = Object.entries(scripts)
    .filter(([name]) => !JOB_ONLY_SCRIPTS.test(name))
    .map(([name, text]) => [name, text.split('\n').filter((line) => !/^\s*(#(?!!)|$)/.test(line))]);
  return shortHash([code, release.servantEnv, release.hubArgs(ANY_NODE)]);
}

export const hostPrograms = memoized((release: Release): HostPrograms => ({
  digest: digestOfPrograms(servantScripts(), release),
  version: VERSION,
}));

/** Whether a host's programs need an update. Programs that a newer yurtctl installed are never replaced. */
export function areOutdated(programs: HostPrograms | undefined, release: Release): boolean {
  return programs?.digest !== hostPrograms(release).digest && !isNewer(programs?.version);
}
