import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Refusal } from '../../errors.js';
import { type Document, textOf } from '../config/documents.js';
import { kubeadmConfigText } from '../config/kubeadm.js';
import { locate, type Machine, mustRun } from '../machine.js';
import { minorOf } from '../versions.js';

export const FLANNEL_REGISTRY = 'flannel';

export function flannelImages(registry: string): { image: string; pluginImage: string } {
  return { image: `${registry}/flannel:v0.28.9`, pluginImage: `${registry}/flannel-cni-plugin:v1.9.1-flannel1` };
}

/**
 * Lists Kubernetes's images, each with its default name as `source`.
 * Only kubeadm knows which etcd, CoreDNS and pause go with its version.
 */
export async function kubernetesImages(
  machine: Machine,
  cluster: Document,
  artifacts: string | undefined,
): Promise<{ image: string; source: string }[]> {
  const kubeadm = artifacts === undefined ? locate(machine, 'kubeadm') : join(artifacts, 'kubeadm');
  if (kubeadm === undefined || !existsSync(kubeadm)) {
    const hint = 'Put the kubeadm that the hosts will get on PATH, or in the folder that --artifacts names.';
    throw new Refusal('Artifacts', "There is no kubeadm to list Kubernetes's images", hint);
  }
  const version = (await mustRun(machine, [kubeadm, 'version', '--output=short'])).trim();
  const folder = await mkdtemp(join(tmpdir(), 'yurtctl-'));
  const list = async (imageRepository: unknown): Promise<string[]> => {
    // Given no version, kubeadm would ask the internet for one.
    const kubernetesVersion = textOf(cluster.kubernetesVersion) ?? version;
    const ClusterConfiguration = { ...cluster, kubernetesVersion, imageRepository };
    const file = join(folder, 'kubeadm.yaml');
    await writeFile(file, kubeadmConfigText({ ClusterConfiguration }, minorOf(version)));
    return (await mustRun(machine, [kubeadm, 'config', 'images', 'list', `--config=${file}`])).trim().split('\n');
  };
  try {
    const [images, sources] = [await list(cluster.imageRepository), await list(undefined)];
    return images.map((image, index) => ({ image, source: sources[index] ?? image }));
  } finally {
    await rm(folder, { recursive: true });
  }
}
