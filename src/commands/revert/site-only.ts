import { listServices } from '../../cluster/services.js';
import { TOPOLOGY } from '../../cluster/topology.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { shortList } from '../../text.js';

const MOST_NAMED = 20;

/** Returns the Services as NAMESPACE/NAME, or undefined if listing is forbidden, which must not stop a revert. */
export async function readSiteOnlyServices(reader: KubeReader): Promise<string[] | undefined> {
  const listed = await unlessStatus(listServices(reader), 403);
  return listed && [...listed.services].flatMap(([key, { isSiteOnly }]) => (isSiteOnly ? [key] : []));
}

export function warnOfCrossing(siteOnly: readonly string[] | undefined): string[] {
  const harm = `Plain Kubernetes ignores ${TOPOLOGY}, so calls from the reverted nodes will cross sites again`;
  if (!siteOnly) return [`${harm} for any Service that has it. These credentials may not list Services.`];
  return siteOnly.length > 0 ? [`${harm} for these Services: ${shortList(siteOnly, MOST_NAMED)}.`] : [];
}
