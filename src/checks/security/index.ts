import { commandForNodes, reconvert } from '../../cluster/nodes/repairs.js';
import { groupBy } from '../../collections.js';
import { missingFeatureOf } from '../../components/site-features.js';
import {
  type Check,
  type CheckResult,
  type Finding,
  findingForNodes,
  notChecked,
  resultOf,
  runChecks,
} from '../../findings/check.js';
import { hasFeature, whyUnsupportedOn } from '../../servant/features.js';
import { readPolicy } from '../rbac/policy.js';
import { placementCheck, tunnelCheck } from './cloud.js';
import { byConvertingAnew, readSecurityInput, type SecurityInput, severityOf } from './input.js';
import { apiServerNameCheck, certificatesCheck, nodeRightsCheck } from './rights.js';

const GROUP = 'Security';
const HARM = "any pod can act as its node, and read the other pods' Secrets";

/**
 * Finds hubs through which a pod can act as its node. A locked hub is as safe as a private one, even if pods use it.
 */
function unlockedHubs(input: SecurityInput): (Finding | undefined)[] {
  if (!input.converted) return [];
  const edgeNodes = input.converted.edgeNodes.filter(({ record }) => !hasFeature(record, 'hubLock'));
  const open = missingFeatureOf({ ...input.converted, edgeNodes }, 'privateHub', {
    harm: HARM,
    severity: severityOf(input, 'privateHub'),
    severityIfUnsupported: 'error',
    restarts: 'each hub and kubelet, and the pods that have a token and started behind the hub',
  });
  const message = "a pod on the host's network can act as its node, and read the other pods' Secrets";
  const ofPrivate = edgeNodes.filter(({ record }) => hasFeature(record, 'privateHub'));
  const closed = groupBy(ofPrivate, ({ record }) => whyUnsupportedOn(record, 'hubLock') ?? '').map(
    ([whyUnsupported, nodes]) => {
      const remedy = whyUnsupported
        ? `The hub has no lock, because ${whyUnsupported}. If that has changed:`
        : 'Lock their hubs:';
      return findingForNodes(
        nodes,
        { severity: 'error', message, remedy },
        whyUnsupported ? reconvert : commandForNodes('convert'),
      );
    },
  );
  return [...open, ...closed];
}

const hubPortsCheck: Check<SecurityInput> = {
  name: 'security-hub-ports',
  title: 'only the kubelet can act as its node',
  problem: 'others than the kubelet can act as a node',
  test: (input) => [
    ...unlockedHubs(input),
    findingForNodes(input.foreignNodes, {
      severity: severityOf(input, 'privateHub'),
      message: HARM,
      ...byConvertingAnew(input),
    }),
  ],
};

export function checkSecurity(known: Parameters<typeof readSecurityInput>[0]): Promise<CheckResult[]> {
  return inspect(known).catch((error: unknown) => {
    const heading = {
      name: 'security',
      title: 'OpenYurt has left no opening',
      problem: 'OpenYurt has left an opening',
    };
    const unknown = resultOf(GROUP, heading, notChecked(error));
    // In an unconverted cluster, other checks have reported what cannot be read, and OpenYurt may not be there.
    return known.converted ? [unknown] : [];
  });
}

async function inspect(known: Parameters<typeof readSecurityInput>[0]): Promise<CheckResult[]> {
  const exposure = await readSecurityInput(known);
  if (!known.converted && exposure.deployments.length + exposure.foreignNodes.length === 0) return [];
  let reading: ReturnType<typeof readPolicy> | undefined;
  const policy = (): ReturnType<typeof readPolicy> => (reading ??= readPolicy(known.reader));
  const checks = [certificatesCheck, apiServerNameCheck, placementCheck, tunnelCheck, hubPortsCheck, nodeRightsCheck];
  return runChecks(GROUP, checks, { ...exposure, policy });
}
