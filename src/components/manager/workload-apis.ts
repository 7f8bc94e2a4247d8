import { listFlag } from '../../cluster/controller-managers.js';
import { toggle } from '../../flags/flag.js';
import { objectPath } from '../../kube/paths.js';
import type { CustomResourceDefinition } from '../../kube/types.js';
import { argsOf, podOf } from '../../settings/recovery.js';
import { defineSetting } from '../../settings/setting.js';
import { component, type SettingsWith } from '../component.js';

export const APP_SET_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  name: 'yurtappsets.apps.openyurt.io',
};
const APP_SET_VERSION = 'v1beta1';

export const WORKLOAD_API_SETTINGS = {
  appManager: defineSetting(
    toggle('enable-app-manager', "Install YurtAppSet, and DaemonSets' AdvancedRollingUpdate and OTA", { alias: 'e' }),
    false,
    {
      recover: (objects, { manager }) => runsWorkloadControllers(argsOf(podOf(objects, manager))),
      refusalIn: ({ nodePoolApi }, isOn) =>
        isOn && nodePoolApi === undefined ? ['has no YurtAppSet', 'Leave out --enable-app-manager.'] : undefined,
    },
  ),
};

const runsWorkloadControllers = (args: readonly string[]): boolean =>
  listFlag(args, '--controllers').includes('yurtappset');

export const workloadApis = component<SettingsWith<typeof WORKLOAD_API_SETTINGS>>({
  rank: 12,
  settings: WORKLOAD_API_SETTINGS,
  isWanted: (settings) => settings.appManager,
  render: ({ release: { nodePoolApi, version }, layout, templates }) =>
    layout.installManager && nodePoolApi !== undefined
      ? templates([`${version}/yurtappset-crd`, `${version}/manager-workloads`])
      : [],
  // The manager does not start unless the CRD serves APP_SET_VERSION.
  async precondition(reader) {
    const found = await reader.find<CustomResourceDefinition>(objectPath(APP_SET_CRD));
    if (!found || found.spec.versions.some(({ name, served }) => served && name === APP_SET_VERSION)) return undefined;
    return {
      instead: { appManager: false },
      warning: `--enable-app-manager is left out, because another tool's CRD ${APP_SET_CRD.name} lacks ${APP_SET_VERSION}. Deleting that CRD deletes its YurtAppSets, and their workloads too.`,
    };
  },
  warnings: ({ settings, foreignManager }) => [
    settings.appManager &&
      foreignManager !== undefined &&
      "--enable-app-manager has no effect, because the yurt-manager here is someone else's.",
  ],
});
