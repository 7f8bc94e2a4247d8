import { toggle } from '../../flags/flag.js';
import { releaseNamed } from '../../releases/index.js';
import type { Release } from '../../releases/release.js';
import { flagValuesOf, podOf } from '../../settings/recovery.js';
import { remembered } from '../../settings/setting.js';
import { component, type SettingsWith } from '../component.js';
import { ownWebhook } from '../webhooks/own-webhook.js';
import { CALLS_FAIL, READINESS_KEEPER, readinessCheck } from './check.js';

// A manager that replaces the node lifecycle controller leaves the keeper nothing to undo.
const hasKeeper = ({ replacesNodeController }: Release): boolean => !replacesNodeController;

const OWN_SETTINGS = {
  readinessKeeper: remembered(toggle('readiness-keeper', "Keep an offline node's pods in their Services"), true, {
    isIn: hasKeeper,
    recover(objects, release) {
      const [disabled] = flagValuesOf(podOf(objects, release.manager), '--disable-independent-webhooks');
      // A manager that has the endpoint hooks is from before the keeper, so nobody has turned that off.
      return podOf(objects, READINESS_KEEPER) !== undefined || !disabled?.includes('endpoints');
    },
  }),
};

export const keeper = component({
  rank: 40,
  settings: OWN_SETTINGS,
  isWanted: (settings) => settings.readinessKeeper && hasKeeper(releaseNamed(settings.release)),
  // A mirror that was filled for an earlier yurtctl lacks its image, and must not stop a conversion.
  ...ownWebhook<SettingsWith<typeof OWN_SETTINGS>>('readiness-keeper', {
    whileDown: `${CALLS_FAIL}. See --nodejs-image, and docs/readiness.md`,
  }),
  checks: { Autonomy: [readinessCheck] },
});
