import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { load } from 'js-yaml';
import type { Json } from './control-plane/index.js';
import { createAuthority } from './control-plane/pki.js';
import type { Fleet } from './fleet.js';
import type { NodeOptions } from './simulation/index.js';
import { waitFor } from './wait.js';

const APPLIED = 'yurtctl.openyurt.io/applied';

/** A file of test/fixtures: what a past release wrote to a cluster. */
export interface StoredCluster {
  nodes: { before: NodeOptions; written: Json }[];
  objects: Json[];
}

export async function readStoredCluster(name: string): Promise<StoredCluster> {
  const text = await readFile(new URL(`../fixtures/${name}.yaml`, import.meta.url), 'utf8');
  const authority = await createAuthority('stored');
  const host = 'yurtctl-volume-guard.kube-system.svc';
  const { cert, key } = await authority.issue({ commonName: host, hosts: [host] });
  const filled = text.replace(/\b(CERTIFICATE|KEY)\b/g, (word) => btoa(word === 'KEY' ? key : cert));
  const stored = load(filled) as StoredCluster;
  for (const object of stored.objects)
    if (object.metadata.annotations?.[APPLIED] === 'DIGEST') object.metadata.annotations[APPLIED] = digestOf(object);
  return stored;
}

/** Applies as yurtctl, since a later apply removes only the fields that yurtctl owns. */
export async function restore(fleet: Fleet, { nodes, objects }: StoredCluster): Promise<void> {
  const file = join(fleet.cp.dir, 'stored.json');
  await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
  await waitFor('the pools to be served, and all to be applied', () =>
    fleet.cp.kubectl('apply', '--server-side', '--field-manager=yurtctl', `--filename=${file}`),
  );
  for (const { before, written } of nodes) await fleet.api.patch(`/api/v1/nodes/${before.name}`, { metadata: written });

  const edgeNodes = nodes.filter(({ before }) => !before.controlPlane).length;
  await waitFor('the workloads to be ready', async () => {
    const { items: deployments } = await fleet.api.get('/apis/apps/v1/deployments');
    const { items: daemonSets } = await fleet.api.get('/apis/apps/v1/daemonsets');
    return (
      deployments.every(({ spec, status }: Json) => status.availableReplicas === spec.replicas) &&
      daemonSets.every(({ status }: Json) => status.numberAvailable === edgeNodes)
    );
  });
}

/** As 0.1.0 made it, and so with none of today's code. */
function digestOf(object: Json): string {
  const manifest = { ...object, metadata: { ...object.metadata, annotations: undefined } };
  return createHash('sha256').update(JSON.stringify(manifest)).digest('hex').slice(0, 12);
}
