import type { HubNode } from '../../engine/nodes/on-hubs.js';
import { areOutdated } from '../../releases/host-programs.js';
import { releaseNamed } from '../../releases/index.js';
import type { Settings } from '../../settings/core.js';
import { imageOf } from '../../settings/images.js';

/** Returns the image whose Node.js runs the trials, or undefined if the host is sure to have the site agent's. */
export function nodejsFor({ record }: Pick<HubNode, 'record'>, settings: Settings): string | undefined {
  const hasAgent = record.features !== undefined && !areOutdated(record.programs, releaseNamed(settings.release));
  return hasAgent ? undefined : imageOf(settings, 'nodejs');
}
