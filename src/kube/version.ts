import { Refusal } from '../errors.js';
import { quoted } from '../text.js';

export interface VersionInfo {
  major?: string;
  minor?: string;
  gitVersion?: string;
}

export interface ServerVersion {
  /** The N of 1.N. */
  minor: number;
  text: string;
}

/** Vendors decorate both forms: minor `28+`, gitVersion `v1.31.2-eks-1a2b`. */
export function parseServerVersion({ major = '', minor = '', gitVersion = '' }: VersionInfo): ServerVersion {
  const match = /^1\.(\d+)/.exec(`${major}.${minor}`) ?? /^v?1\.(\d+)/.exec(gitVersion);
  if (!match) {
    throw new Refusal(
      'UnsupportedVersion',
      `The server reports version ${quoted(gitVersion || `${major}.${minor}`)}, which is not Kubernetes 1.x`,
      'Check that the kubeconfig names a Kubernetes API server.',
    );
  }
  return { minor: Number(match[1]), text: gitVersion || `v${match[0]}` };
}
