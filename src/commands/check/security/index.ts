import { type Check, type CheckResult, examine, notChecked, onNodes, resultOf } from '../../../checks/check.js';
import { lackOf } from '../../../components/site-features.js';
import { readPolicy } from '../rbac/policy.js';
import { placementCheck, tunnelCheck } from './cloud.js';
import { byConvertingAnew, type Exposure, readExposure, severityOf } from './exposure.js';
import { certificatesCheck, nodeRightsCheck } from './rights.js';

const GROUP = 'Security';
const HARM = "any pod can act as its node, and read the other pods' Secrets,";

const hubPortsCheck: Check<Exposure> = {
  name: 'security-hub-ports',
  title: 'no ordinary pod can reach a hub',
  problem: 'ordinary pods can reach a hub',
  test: (input) => [
    ...(input.converted
      ? lackOf(input.converted, 'privateHub', {
          harm: HARM,
          severity: severityOf(input, 'privateHub'),
          severityOfGap: 'error',
          restarts: 'each hub and kubelet, and the pods that have a token and started behind the hub',
        })
      : []),
    onNodes(input.foreignNodes, {
      severity: severityOf(input, 'privateHub'),
      message: `${HARM} on`,
      ...byConvertingAnew(input),
    }),
  ],
};

export function checkSecurity(known: Parameters<typeof readExposure>[0]): Promise<CheckResult[]> {
  return inspect(known).catch((error: unknown) => {
    const heading = {
      name: 'security',
      title: 'OpenYurt has left no opening',
      problem: 'OpenYurt has left an opening',
    };
    const unknown = resultOf(GROUP, heading, notChecked(error));
    // The checks before a conversion have said what cannot be read, and nothing shows that OpenYurt is there.
    return known.converted ? [unknown] : [];
  });
}

async function inspect(known: Parameters<typeof readExposure>[0]): Promise<CheckResult[]> {
  const exposure = await readExposure(known);
  if (!known.converted && exposure.deployments.length + exposure.foreignNodes.length === 0) return [];
  let reading: ReturnType<typeof readPolicy> | undefined;
  const policy = (): ReturnType<typeof readPolicy> => (reading ??= readPolicy(known.reader));
  const checks = [certificatesCheck, placementCheck, tunnelCheck, hubPortsCheck, nodeRightsCheck];
  return examine(GROUP, checks, { ...exposure, policy });
}
