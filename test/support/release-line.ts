// Which OpenYurt line yurtctl chooses for the Kubernetes under test.
import { kubernetesMinor } from './binaries/index.js';

export const IS_OLD_LINE = kubernetesMinor() < 22;
export const RELEASE = IS_OLD_LINE ? 'v0.6.1' : 'v1.7.0';
export const MANAGER_NAME = IS_OLD_LINE ? 'yurt-controller-manager' : 'yurt-manager';
