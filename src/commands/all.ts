import type { Command } from '../cli/command.js';
import { checkCommand } from './check/index.js';
import { checkRbacCommand } from './check/rbac.js';
import { withClassic } from './classic/rewrite.js';
import { clusterInfoCommand } from './cluster-info.js';
import { completionCommand } from './completion.js';
import { convertCommand } from './convert/index.js';
import { drillCommand } from './drill/index.js';
import { evacuateCommand } from './evacuate.js';
import { getSettingsCommand } from './get-settings.js';
import { holdCommand, unholdCommand } from './hold/index.js';
import { initCommand } from './init/index.js';
import { joinCommand } from './join/index.js';
import { logsCommand } from './logs/index.js';
import { imagesCommand } from './manifests/images.js';
import { manifestsCommand } from './manifests/index.js';
import { markAutonomousCommand } from './markautonomous.js';
import { getNodesCommand } from './nodes/get.js';
import { topNodesCommand } from './nodes/top.js';
import { getOutagesCommand } from './outages/index.js';
import { pilotCommand } from './pilot.js';
import { poolCommand } from './pool.js';
import { renewCommand } from './renew.js';
import { resetCommand } from './reset.js';
import { revertCommand } from './revert/index.js';
import { rolloutCommand } from './rollout/index.js';
import { rolloutStatusCommand } from './rollout/status.js';
import { SITE_COMMANDS } from './site/index.js';
import { statusCommand } from './status/index.js';
import { supportBundleCommand } from './support-bundle.js';
import { tokenCommand } from './token.js';
import { versionCommand } from './version.js';
import { webhookCommand } from './webhook.js';

/** The commands by their heading in the top-level help, in that order. */
const BY_TASK: Readonly<Record<string, readonly Command[]>> = {
  'Main commands': [checkCommand, convertCommand, statusCommand, revertCommand],
  'Look at the fleet': [getNodesCommand, getOutagesCommand, getSettingsCommand, topNodesCommand, clusterInfoCommand],
  'Change the fleet': [pilotCommand, holdCommand, unholdCommand, poolCommand, markAutonomousCommand, evacuateCommand],
  'Release an app': [rolloutCommand, rolloutStatusCommand],
  'Prepare for an outage': [drillCommand, renewCommand],
  Troubleshoot: [logsCommand, supportBundleCommand, checkRbacCommand],
  'On a box at the site, with no cluster': SITE_COMMANDS,
  'Set up hosts': [initCommand, joinCommand, resetCommand, tokenCommand],
  'Other commands': [manifestsCommand, imagesCommand, webhookCommand, completionCommand, versionCommand],
};

export const COMMANDS: readonly Command[] = Object.entries(BY_TASK).flatMap(([heading, commands]) =>
  commands.map((command) => withClassic({ ...command, heading })),
);
