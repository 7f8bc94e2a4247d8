import { mapConcurrently } from '../async.js';
import { groupBy } from '../collections.js';
import { type Check, unchecked } from '../findings/check.js';
import type { KubeReader } from '../kube/client.js';
import type { ResourceAttributes } from '../kube/types.js';
import type { ServerVersion } from '../kube/version.js';
import { releaseFor, RELEASES } from '../releases/index.js';
import { NAMESPACE } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { shortList } from '../text.js';
import { defaultsDue } from './convergence.js';
import { readInventory } from './inventory.js';
import { isPlainRead, isRead, permissionsFor, resourceOf } from './rights.js';

// These checks run before the cluster is read, since those reads would fail for the same reason, less clearly.

const MOST_RIGHTS = 8;

export interface AccessInput {
  reader: KubeReader;
  version: ServerVersion;
  release: Release;
  command: 'convert' | 'revert';
  /** The value of --local-dns, if it was given. */
  localDns?: boolean;
  dryRun?: boolean;
}

const rangeOf = ({ version, kubernetes }: Release): string =>
  `OpenYurt ${version} supports Kubernetes 1.${kubernetes.oldest} to 1.${kubernetes.newest}`;

export const versionCheck: Check<AccessInput> = {
  name: 'version',
  title: "the release supports the server's version",
  problem: "the release is not known to support the server's version",
  test({ version: { minor, text }, release }) {
    const { oldest, newest, newerMayWork } = release.kubernetes;
    if (minor >= oldest && minor <= newest) return undefined;
    const message = `the server is ${text}, and ${rangeOf(release)}`;
    if (minor > newest && newerMayWork)
      return {
        severity: 'warning',
        message,
        remedy:
          'The hub drops newer fields: those of Services always, and those of other kinds but pods while offline. Try it on a few nodes first.',
      };
    const fitting = releaseFor(minor);
    if (minor >= fitting.kubernetes.oldest) {
      const remedy = `Use --openyurt-version ${fitting.version}, after \`yurtctl revert\` if the cluster is converted.`;
      return { severity: 'error', message, remedy };
    }
    const ranges = RELEASES.toReversed().map(rangeOf).join(', and ');
    return { severity: 'error', message: `the server is ${text}, but ${ranges}`, remedy: 'Upgrade the cluster first.' };
  },
};

export const requiredApisCheck: Check<AccessInput> = {
  name: 'required-apis',
  title: 'the server has the APIs that the release needs',
  problem: 'the server lacks an API that the release needs',
  async test({ reader, release }) {
    const served = await Promise.all(release.neededApis.map((api) => reader.find(`/apis/${api}`)));
    const missing = release.neededApis.filter((_, index) => !served[index]);
    if (missing.length === 0) return undefined;
    return {
      severity: 'error',
      message: `OpenYurt ${release.version} needs ${missing.join(' and ')}, which the server lacks`,
      remedy: "Upgrade the cluster, or enable that API in the server's --runtime-config.",
    };
  },
};

/** Whether the run needs the rights for local DNS. A cluster without it must not need a wider role than before. */
async function involvesLocalDns({ reader, command, release, localDns }: AccessInput): Promise<boolean> {
  if (!release.servesSites) return false;
  // An unreadable inventory is reported by the permissions check, or right after it.
  const stored = await readInventory(reader).catch(() => undefined);
  return (
    Boolean(stored?.settings.localDns) ||
    (localDns ?? (command === 'convert' && (!stored || 'localDns' in defaultsDue(stored))))
  );
}

export const permissionsCheck: Check<AccessInput> = {
  name: 'permissions',
  title: 'your credentials may do all that is needed',
  problem: 'your credentials lack rights',
  async test(input) {
    const { reader } = input;
    if (await reader.isAllowed({ verb: '*', group: '*', resource: '*' })) return undefined;
    const needed = permissionsFor(input.command, input.release, await involvesLocalDns(input));
    const allowed = await mapConcurrently(needed, reader.concurrency, (permission) => reader.isAllowed(permission));
    const missing = needed.filter((_, index) => !allowed[index]);
    if (missing.length === 0) return undefined;
    const isViewer = needed.every((right, index) => (allowed[index] ? isRead(right) : !isPlainRead(right)));
    if (isViewer && input.dryRun)
      return unchecked(
        'these credentials may only read',
        'Those of the real run need the role operator, or cluster-admin.',
      );
    const named = [...new Set(missing.map((right) => `${right.verb ?? ''} ${resourceOf(right)}`))];
    return {
      severity: 'error',
      message: `these credentials may not ${shortList(named, MOST_RIGHTS)}`,
      remedy: `Use credentials with the cluster-admin role, or the one that \`yurtctl manifests --role operator\` prints. Missing are: ${listRights(missing)}.`,
    };
  },
};

function listRights(rights: readonly ResourceAttributes[]): string {
  const whereOf = (right: ResourceAttributes): string =>
    `${resourceOf(right)}${right.group ? `.${right.group}` : ''}${right.namespace ? ` in ${right.namespace}` : ''}`;
  return groupBy(rights, whereOf)
    .map(([where, same]) => `${[...new Set(same.map(({ verb }) => verb))].join(', ')} ${where}`)
    .join('; ');
}

export function mayReadSecrets(reader: KubeReader): Promise<boolean> {
  return reader.isAllowed({ verb: 'get', group: '', resource: 'secrets', namespace: NAMESPACE });
}
