import { toggle } from '../../flags/flag.js';
import { releaseNamed } from '../../releases/index.js';
import type { Release } from '../../releases/release.js';
import { podOf } from '../../settings/recovery.js';
import { remembered } from '../../settings/setting.js';
import { component, type SettingsWith } from '../component.js';
import { ownWebhook } from '../webhooks/own-webhook.js';
import { READINESS_KEEPER, readinessCheck } from './check.js';

// A manager that replaces the node lifecycle controller leaves the keeper nothing to undo.
const hasKeeper = ({ replacesNodeController }: Release): boolean => !replacesNodeController;

const OWN_SETTINGS = {
  readinessKeeper: remembered(toggle('readiness-keeper', "Keep an offline node's pods in their Services"), true, {
    isIn: hasKeeper,
    recover: (objects) => podOf(objects, READINESS_KEEPER) !== undefined,
  }),
};

export const keeper = component({
  rank: 40,
  settings: OWN_SETTINGS,
  isWanted: (settings) => settings.readinessKeeper && hasKeeper(releaseNamed(settings.release)),
  ...ownWebhook<SettingsWith<typeof OWN_SETTINGS>>('readiness-keeper'),
  checks: { Autonomy: [readinessCheck] },
});
