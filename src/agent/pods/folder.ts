import { existsSync } from 'node:fs';
import type { Metadata } from '../../kube/types.js';

/** The name of a pod's folder under the kubelet's root. For a static pod it is not the mirror pod's uid. */
export const folderOf = ({ uid = '', annotations }: Metadata): string =>
  annotations?.['kubernetes.io/config.mirror'] ?? uid;

/** The kubelet removes a pod's folder once the pod is deleted, or has ended. */
export const hasFolder = (kubeletRoot: string, folder: string): boolean => existsSync(`${kubeletRoot}/pods/${folder}`);
