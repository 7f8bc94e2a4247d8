import type { NodeSelectorTerm } from '../../kube/types.js';
import { EDGE_LABEL } from '../../releases/keys.js';

/** Each in-tree source of a cloud disk, with the CSI driver that replaced it. */
const CLOUD_SOURCES = {
  awsElasticBlockStore: 'ebs.csi.aws.com',
  gcePersistentDisk: 'pd.csi.storage.gke.io',
  azureDisk: 'disk.csi.azure.com',
  azureFile: 'file.csi.azure.com',
  vsphereVolume: 'csi.vsphere.vmware.com',
  photonPersistentDisk: undefined,
};

const OFF_THE_EDGE = { key: EDGE_LABEL, operator: 'NotIn', values: ['true'] };
const INITIALIZER = { name: 'pvlabel.kubernetes.io' };

/** As much of a PersistentVolume as matters here. Go writes null for an empty list. */
export interface Volume {
  metadata?: {
    deletionTimestamp?: string | null;
    initializers?: { pending?: { name?: string }[] | null } | null;
  } | null;
  spec?: {
    csi?: { driver?: string } | null;
    nodeAffinity?: { required?: { nodeSelectorTerms?: NodeSelectorTerm[] | null } | null } | null;
  } | null;
}

export interface VolumeRules {
  /** CSI drivers, beyond the known ones. */
  cloudDrivers: readonly string[];
  initializers: boolean;
}

/** An `add` operation of a JSON patch. */
export interface Addition {
  op: 'add';
  path: string;
  value: unknown;
}

export function isCloudVolume({ spec }: Volume, cloudDrivers: readonly string[]): boolean {
  const driver = spec?.csi?.driver;
  const hasSource = Object.entries(spec ?? {}).some(([key, value]) => value && Object.hasOwn(CLOUD_SOURCES, key));
  return hasSource || (driver !== undefined && [...Object.values(CLOUD_SOURCES), ...cloudDrivers].includes(driver));
}

/** Terms are alternatives, so each one must keep the volume off the edge. */
export function isKeptOffEdge({ spec }: Volume): boolean {
  const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  return terms.length > 0 && terms.every(excludesEdge);
}

function excludesEdge({ matchExpressions }: NodeSelectorTerm): boolean {
  return (matchExpressions ?? []).some(
    ({ key, operator, values }) => key === EDGE_LABEL && operator === 'NotIn' && values?.includes('true'),
  );
}

/** The JSON patch for one admission request. */
export function patchFor(operation: string, volume: Volume, { cloudDrivers, initializers }: VolumeRules): Addition[] {
  if (volume.metadata?.deletionTimestamp || !isCloudVolume(volume, cloudDrivers)) return [];
  // Node affinity cannot be changed once it is set.
  if (operation === 'UPDATE') return volume.spec?.nodeAffinity ? [] : affinityPatch(volume);
  return operation === 'CREATE' ? [...affinityPatch(volume), ...(initializers ? initializerPatch(volume) : [])] : [];
}

const add = (path: string, value: unknown): Addition => ({ op: 'add', path, value });

function affinityPatch({ spec }: Volume): Addition[] {
  const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  const required = { nodeSelectorTerms: [{ matchExpressions: [OFF_THE_EDGE] }] };
  if (terms.length === 0) return [add('/spec/nodeAffinity', { ...spec?.nodeAffinity, required })];
  return terms.flatMap((term, index) => {
    const path = `/spec/nodeAffinity/required/nodeSelectorTerms/${index}/matchExpressions`;
    return excludesEdge(term) ? [] : [add(path, [...(term.matchExpressions ?? []), OFF_THE_EDGE])];
  });
}

function initializerPatch({ metadata }: Volume): Addition[] {
  const pending = metadata?.initializers?.pending ?? [];
  if (pending.some(({ name }) => name === INITIALIZER.name)) return [];
  const initializers = { ...metadata?.initializers, pending: [...pending, INITIALIZER] };
  return [metadata ? add('/metadata/initializers', initializers) : add('/metadata', { initializers })];
}
