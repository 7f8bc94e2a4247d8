import { readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { nodesOf, podName } from '../../cluster/pods/pods.js';
import { parseDuration } from '../../duration.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { releaseNamed } from '../../releases/index.js';
import { shellLine, shortList } from '../../text.js';
import type { FleetCheckInput } from '../input.js';
import { networkCheck } from './network.js';

function edgeRecord(node: NodeInfo): { autonomy: string; since: number } | undefined {
  const { record } = readRecord(node);
  return record?.role === 'edge' && record.state === 'converted' ? record : undefined;
}

const marks: Check<FleetCheckInput> = {
  name: 'autonomy-marks',
  title: 'autonomous nodes have their label and annotation',
  problem: 'some autonomous nodes lack their label or annotation',
  test({ nodes }) {
    const promised = nodes.filter((node) => (edgeRecord(node)?.autonomy ?? 'off') !== 'off');
    const isInvalid = (autonomy: string | null): boolean =>
      autonomy !== null && autonomy !== 'forever' && parseDuration(autonomy) === undefined;
    return [
      findingForNodes(
        promised.filter(({ nodeStatus }) => nodeStatus.autonomy === null),
        {
          severity: 'error',
          message: 'without the edge label, these lose their pods in an outage',
          remedy: 'Put it back:',
        },
        commandForNodes('convert'),
      ),
      findingForNodes(
        promised.filter(({ nodeStatus }) => isInvalid(nodeStatus.autonomy)),
        {
          severity: 'error',
          message: 'the autonomy annotation is gone or is no duration, so these lose their pods in an outage',
          remedy: 'Set it again, or give off in place of forever if that is meant:',
        },
        (names) => shellLine('yurtctl', 'markautonomous', '-a', names.join(), '--autonomy-duration', 'forever'),
      ),
    ];
  },
};

const tolerations: Check<FleetCheckInput> = {
  name: 'autonomy-tolerations',
  title: 'their pods would not be evicted in an outage',
  problem: 'some pods would be evicted in an outage',
  async test({ inventory, pods }) {
    const { withShortTolerations } = await pods;
    // This release's manager does the evicting itself and spares autonomous nodes, so it changes no toleration.
    if (releaseNamed(inventory.settings.release).replacesNodeController) return undefined;
    return findingForNodes(nodesOf(withShortTolerations), {
      severity: 'error',
      message: `the tolerations of ${shortList(withShortTolerations.map(podName), 3)} have not been extended`,
      remedy: "yurt-manager's podbinding controller does that. See its log, and run `yurtctl check rbac`.",
    });
  },
};

export const AUTONOMY_CHECKS = [marks, tolerations, networkCheck];
