import { COMPONENT_SETTINGS } from './components.js';
import { HUB_SETTINGS } from './hub.js';
import { IMAGE_SETTINGS } from './images.js';
import { NODE_SETTINGS } from './nodes.js';
import { confineNodes } from './security.js';
import type { Remembered } from './setting.js';

/** Every setting that belongs to no add-on. An add-on lists its own in `Component.settings`. */
export const CORE_SETTINGS = {
  ...IMAGE_SETTINGS,
  ...COMPONENT_SETTINGS,
  ...HUB_SETTINGS,
  ...NODE_SETTINGS,
  confineNodes,
};

/**
 * What the operator chose for the whole cluster. Empty means "none". The value also holds each add-on's own settings,
 * whose types only that add-on sees.
 */
export type Settings = Remembered<typeof CORE_SETTINGS> & { images: Record<string, string> };
