import { existsSync } from 'node:fs';
import type { Metadata } from '../../kube/types.js';

/** A pod's name under the kubelet's root. A static pod has another uid there than its mirror has. */
export const folderOf = ({ uid = '', annotations }: Metadata): string =>
  annotations?.['kubernetes.io/config.mirror'] ?? uid;

/** The kubelet removes a pod's folder once the pod is deleted, or has ended. */
export const hasFolder = (kubeletRoot: string, folder: string): boolean => existsSync(`${kubeletRoot}/pods/${folder}`);
