import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { shellLine } from '../../text.js';
import type { FleetCheckInput } from '../input.js';

export interface ProtectionInput {
  /** The whole fleet. */
  nodes: FleetCheckInput['nodes'];
  /** The names of the selected nodes. Empty if no flag selects any. */
  selected: ReadonlySet<string>;
}

/**
 * An unconverted node is an error only if it was selected. The others may be waiting their turn in a staged rollout.
 */
export const protectionCheck: Check<ProtectionInput> = {
  name: 'protection',
  title: 'every worker is converted',
  problem: 'some nodes are not protected',
  test({ nodes, selected }) {
    // A node whose conversion failed is reported by the check `conversions`.
    const plain = nodes.filter(
      ({ nodeStatus: { role, state }, os }) => role === null && state !== 'failed' && os === 'linux',
    );
    const unconverted = plain.filter(({ nodeStatus }) => !nodeStatus.hold);
    const chosen = nodes.filter(({ name }) => selected.has(name));
    const message = 'these are not converted, so an outage would stop them';
    return [
      findingForNodes(
        plain.filter(({ name, nodeStatus }) => nodeStatus.hold && (selected.size === 0 || selected.has(name))),
        { severity: 'warning', message, remedy: 'After `yurtctl unhold`, the next convert takes them.' },
      ),
      findingForNodes(
        unconverted.filter(({ name }) => selected.has(name)),
        { severity: 'error', message, remedy: 'Convert them:' },
        commandForNodes('convert'),
      ),
      findingForNodes(
        unconverted.filter(({ name }) => !selected.has(name)),
        {
          severity: 'warning',
          message: selected.size > 0 ? `outside the selection, ${message}` : message,
          remedy: 'When it is their turn, convert them:',
        },
        commandForNodes('convert'),
      ),
      findingForNodes(
        chosen.filter(({ nodeStatus }) => nodeStatus.autonomy === 'off'),
        {
          severity: 'warning',
          message: "autonomy is off, so an outage would evict these nodes' pods",
          remedy: 'If that is not meant, turn it on:',
        },
        (names) => shellLine('yurtctl', 'markautonomous', '-a', names.join()),
      ),
      findingForNodes(
        chosen.some(({ nodeStatus, os }) => nodeStatus.role !== 'cloud' && os === 'linux') ? [] : chosen,
        {
          severity: 'error',
          message: 'the selection has only nodes that are never converted, so nothing protects them in an outage',
          remedy: 'Select edge nodes.',
        },
      ),
    ];
  },
};
