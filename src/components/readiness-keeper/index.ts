import { releaseNamed } from '../../releases/index.js';
import type { Release } from '../../releases/release.js';
import { component } from '../component.js';
import { ownWebhook } from '../webhooks/own-webhook.js';
import { READINESS_KEEPER, readinessCheck } from './check.js';

// A manager that replaces the node lifecycle controller leaves the keeper nothing to undo.
const hasKeeper = ({ replacesNodeController }: Release): boolean => !replacesNodeController;

export const keeper = component({
  rank: 40,
  isWanted: (settings) => settings.readinessKeeper && hasKeeper(releaseNamed(settings.release)),
  ...ownWebhook('readiness-keeper'),
  checks: { Autonomy: [readinessCheck] },
});
