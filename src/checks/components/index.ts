import { findControllerManagers } from '../../cluster/controller-managers.js';
import { firstDifference } from '../../cluster/objects/difference.js';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import { runsController } from '../../components/manager/foreign.js';
import { renderComponents } from '../../components/render.js';
import { mayReadSecrets } from '../../engine/access.js';
import { readComponents } from '../../engine/objects/install.js';
import { readWorkloads } from '../../engine/objects/workloads.js';
import { type Check, type Finding, unchecked } from '../../findings/check.js';
import { shortHash } from '../../hash.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Deployment, Manifest } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { count, shellLine, shortList } from '../../text.js';
import type { FleetCheckInput } from '../input.js';

const ready: Check<FleetCheckInput> = {
  name: 'components',
  title: 'the components are ready',
  problem: 'some components are not ready',
  async test({ reader, inventory, repairCommand }) {
    return (await readWorkloads(reader, inventory)).map(({ ready, wanted, problem, ...ref }): Finding | undefined => {
      if (problem === undefined && ready >= wanted) return undefined;
      const finding = {
        severity: problem === undefined ? 'warning' : 'error',
        message: `${describeRef(ref)}: ${problem ?? `${ready} of its ${wanted} pods are ready`}`,
      } as const;
      if (problem === 'it is missing') return { ...finding, remedy: 'Make it again:', command: repairCommand() };
      const pods = ['pods', '-l', `app.kubernetes.io/name=${ref.name}`];
      return {
        ...finding,
        remedy: 'See why:',
        command: shellLine('kubectl', '-n', ref.namespace ?? '', 'describe', ...pods),
      };
    });
  },
};

const drift: Check<FleetCheckInput> = {
  name: 'drift',
  title: 'the objects are as convert left them',
  problem: 'some objects are not as convert left them',
  async test({ reader, inventory: { settings, objects }, nodes, serverMinor, repairCommand }) {
    const pools = [
      ...new Set(nodes.flatMap(({ nodeStatus: { role, pool } }) => (role === 'edge' && pool ? [pool] : []))),
    ];
    // The manager's replicas depend on how many cloud nodes there were at the last convert, so try each count.
    const rendered = [0, 1, 2].flatMap((cloudNodeCount) =>
      renderComponents(settings, { cloudNodeCount, pools: cloudNodeCount === 0 ? pools : [], serverMinor }),
    );
    const byHash = new Map(rendered.map((manifest) => [shortHash(manifest), manifest]));
    const inUse = new Set(rendered.map(refOf).map(describeRef));
    const recorded = objects.filter((ref) => inUse.has(describeRef(ref)));
    const unseen = (await mayReadSecrets(reader)) ? [] : recorded.filter(({ kind }) => kind === 'Secret');
    const expected = recorded.filter((ref) => !unseen.includes(ref));
    const live = [...(await readComponents(reader, releaseNamed(settings.release), expected)).values()];
    const present = new Set(live.map(refOf).map(describeRef));
    const missing = expected.map(describeRef).filter((name) => !present.has(name));
    return [
      missing.length === 0
        ? undefined
        : {
            severity: 'error',
            message: `these have been deleted: ${shortList(missing)}`,
            remedy: 'Make them again:',
            command: repairCommand(),
          },
      ...live.map((object) => editOf(object, byHash.get(appliedHashOf(object) ?? ''))),
      unseen[0] &&
        unchecked(`all but ${count(unseen.length, 'Secret')} were compared, which these credentials may not read`),
    ];
  },
};

function editOf(object: Manifest, applied: Manifest | undefined): Finding | undefined {
  const path = applied && firstDifference(applied, object, '');
  if (path === undefined) return undefined;
  return {
    severity: 'warning',
    message: `${describeRef(refOf(object))} has been edited at ${path}`,
    remedy: 'Convert keeps such edits. `yurtctl manifests`, with your flags, prints the original.',
  };
}

const lifecycle: Check<FleetCheckInput> = {
  name: 'node-lifecycle',
  title: 'exactly one node lifecycle controller runs',
  problem: 'no node lifecycle controller runs, or more than one',
  async test({ reader, nodes, inventory, repairCommand }) {
    const withController = ({ metadata, spec }: Deployment): string | undefined => {
      const args = (spec?.template.spec?.containers ?? []).flatMap(({ command = [], args = [] }) => [
        ...command,
        ...args,
      ]);
      const hasOne =
        metadata.name !== 'yurt-manager' || runsController({ args }, 'nodelifecycle', 'node-life-cycle-controller');
      return hasOne && spec?.replicas !== 0 ? metadata.name : undefined;
    };
    const replacements = await Promise.all(
      ['yurt-manager', 'yurt-controller-manager'].map((name) =>
        reader.list('/apis/apps/v1/deployments', { fieldSelector: `metadata.name=${name}` }, withController),
      ),
    );
    const stock = await findControllerManagers(
      reader,
      nodes.filter(({ nodeStatus }) => nodeStatus.role === 'cloud' || nodes.length === 1),
    );
    const others = replacements.flatMap(({ items }) => items);
    // A kube-controller-manager that is not a static pod cannot be seen, and most likely has its defaults.
    const hasStock = stock.length === 0 || stock.some(({ runsNodeController }) => runsNodeController);
    const running = [...(hasStock ? ['kube-controller-manager'] : []), ...others];
    if (running.length === 1) return undefined;
    if (running.length === 0) {
      const remedy = "Take -nodelifecycle out of kube-controller-manager's --controllers.";
      return { severity: 'error', message: 'none runs, so a node that dies stays Ready', remedy };
    }
    return {
      severity: stock.length === 0 && others.length === 1 ? 'warning' : 'error',
      message: `${running.join(' and ')} each ${stock.length === 0 ? 'seem to ' : ''}run one, and will undo each other's work`,
      ...(releaseNamed(inventory.settings.release).replacesNodeController
        ? {
            remedy: "Add -nodelifecycle to kube-controller-manager's --controllers, or have that done:",
            command: repairCommand(),
          }
        : { remedy: 'Add -nodelifecycle to the --controllers of all but one.' }),
    };
  },
};

export const COMPONENT_CHECKS = [ready, drift, lifecycle];
