import { requireSupported } from '../engine/settings.js';
import { Refusal } from '../errors.js';
import { chooseRelease, releaseFor } from '../releases/index.js';
import type { Settings } from '../settings/core.js';

const KUBELET_LAG = 3;

export interface Versions {
  kubeadm: string;
  kubelet: string;
  /** The control plane's version, as it is or as it will be. */
  cluster: string;
}

export const minorOf = (version: string): number => Number(version.split('.')[1]);

/** Refuses the version skew that kubeadm would refuse only after the host was changed. Warns of the rest. */
export function requireMatchingVersions(
  verb: 'init' | 'join',
  versions: Versions,
  ignoresKubeletVersion: boolean,
): string[] {
  const [kubeadm, kubelet, cluster] = [minorOf(versions.kubeadm), minorOf(versions.kubelet), minorOf(versions.cluster)];
  const mismatch = (program: 'kubeadm' | 'kubelet', how: string): string =>
    `${program} ${versions[program]} is too ${how} for Kubernetes ${versions.cluster}`;
  const remedy =
    `Put kubeadm and kubelet 1.${cluster} on this host or in --artifacts, in place of those there` +
    (verb === 'init' ? ', or change --kubernetes-version.' : '.');
  const refusal = (message: string): Refusal => new Refusal('VersionMismatch', message, remedy);

  if (kubeadm > cluster + 1) throw refusal(mismatch('kubeadm', 'new'));
  if (!ignoresKubeletVersion) {
    if (verb === 'init' && kubelet > cluster) throw refusal(mismatch('kubelet', 'new'));
    if (kubelet < kubeadm - KUBELET_LAG)
      throw refusal(`kubelet ${versions.kubelet} is too old for kubeadm ${versions.kubeadm}`);
  }
  return [kubeadm < cluster && mismatch('kubeadm', 'old'), kubelet > cluster && mismatch('kubelet', 'new')]
    .filter((message) => message !== false)
    .map((message) => `${message}, and may not work. ${remedy}`);
}

/** Refuses now what convert would refuse once a cluster of this version was up. */
export function requireConvertible(version: string, flags: Partial<Settings>): void {
  const minor = minorOf(version);
  const release = chooseRelease(minor, undefined, flags.release);
  const { oldest, newest, newerMayWork } = release.kubernetes;
  if (minor < oldest || (minor > newest && !newerMayWork)) {
    throw new Refusal(
      'VersionMismatch',
      `OpenYurt ${release.version} supports Kubernetes 1.${oldest} to 1.${newest}, and this cluster would be ${version}`,
      `Give --openyurt-version ${releaseFor(minor).version}, or change --kubernetes-version.`,
    );
  }
  requireSupported(release, flags);
  const { manager, oldestForStockManager = 0 } = release;
  if (minor < oldestForStockManager && !flags.images?.[manager]) {
    throw new Refusal(
      'VersionMismatch',
      `The stock ${manager} ${release.version} crashes on Kubernetes ${version}`,
      `Use Kubernetes 1.${oldestForStockManager} or later, or give --${manager}-image a build that copes.`,
    );
  }
}
