import { isIsolated } from '../../cluster/nodes/isolation.js';
import { exposedOn, readServices } from '../../cluster/services.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { shortList } from '../../text.js';
import type { EdgeTarget } from './edge-targets.js';

const MOST_NAMED = 20;

/** Names the Services that other sites can call now, and cannot once this run has isolated their nodes. */
export async function warnOfIsolation(reader: KubeReader, targets: readonly EdgeTarget[]): Promise<string[]> {
  const due = targets.filter(({ node, settings }) => settings.isolatedSites && !isIsolated(node));
  const nodes = new Map(due.map(({ node }) => [node.name, node]));
  if (nodes.size === 0) return [];
  const harm = "With --isolated-sites, a call from one site to another's pods is lost";
  const listed = await unlessStatus(readServices(reader), 403);
  if (!listed) return [`${harm}. These credentials may not list the Services that this concerns.`];
  const exposed = [...listed.services].flatMap(([key, service]) => (exposedOn(service, nodes).length > 0 ? [key] : []));
  if (exposed.length === 0) return [];
  return [`${harm}. These Services have pods at a site, and are not site-only: ${shortList(exposed, MOST_NAMED)}.`];
}
