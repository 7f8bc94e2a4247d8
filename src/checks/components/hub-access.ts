import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { Check } from '../../findings/check.js';
import { predatesAgent } from '../../migrations.js';
import type { FleetCheckInput } from '../input.js';
import { deniedAmong } from '../rbac/examine.js';
import { explainDenials } from '../rbac/links.js';
import { readPolicy } from '../rbac/policy.js';
import { hubSuspect } from '../rbac/suspects.js';

export const hubAccess: Check<FleetCheckInput> = {
  name: 'hub-access',
  title: 'a hub may read what it needs, as its node',
  problem: 'a hub may not read all that it needs',
  async test({ reader, inventory, nodes }) {
    const node = nodes.find(({ nodeStatus }) => nodeStatus.role === 'edge');
    if (!node) return undefined;
    const { identity, needs } = hubSuspect(inventory, node.name);
    // Only a site agent reads Namespaces and single EndpointSlices, and convert grants that with the first agent.
    const hasAgent = nodesBehindHubs(nodes).some(({ record }) => record.features && !predatesAgent(record));
    const due = needs.filter(
      ({ verb, resource }) =>
        hasAgent || !(resource === 'namespaces' || (resource === 'endpointslices' && verb === 'get')),
    );
    const denied = await deniedAmong(reader, identity, due);
    if (denied.length === 0) return undefined;
    const findings = explainDenials(await readPolicy(reader), identity, denied, []);
    return findings.map((finding) => ({ ...finding, message: `as ${identity.user}, ${finding.message}` }));
  },
};
