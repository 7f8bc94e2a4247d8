import type { Command } from '../cli/command.js';
import { showChange } from '../cli/context.js';
import { convertOptions, PRE_PULL_FLAGS, RETRY } from '../conversion/options.js';
import { DETAILED_EXIT_CODE, PACE_FLAGS, ROLLOUT_FLAGS, SELECTION_FLAGS } from '../engine/options.js';
import { PILOT_ENDINGS } from '../engine/pilot.js';
import { convert } from './convert/index.js';

export const pilotCommand: Command = {
  name: 'pilot',
  operands: { usage: PILOT_ENDINGS.join(' | '), most: 1, offers: PILOT_ENDINGS },
  summary: "End a pilot: give its settings to the fleet, or its nodes the fleet's",
  note: '`yurtctl convert --pilot --in-pool POOL` begins one. Nodes that are offline or not selected follow at their next convert.',
  groups: {
    Nodes: { ...SELECTION_FLAGS, edgeNodes: { ...SELECTION_FLAGS.edgeNodes, shownDefault: undefined } },
    Rollout: { ...ROLLOUT_FLAGS, RETRY, DETAILED_EXIT_CODE },
    Pace: { ...PACE_FLAGS, ...PRE_PULL_FLAGS },
  },
  examples: [
    ['promote --skip-unready', 'Roll it out to every converted node that is online'],
    ['abort', 'Take it back'],
  ],
  run(call) {
    const options = { ...convertOptions(call.args), endsPilot: call.action(PILOT_ENDINGS) };
    return showChange(call, (context) => convert(context, options));
  },
};
