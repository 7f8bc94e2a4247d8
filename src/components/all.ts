export { evacuator } from './evacuator/index.js';
export { hub } from './hub/index.js';
export { manager } from './manager/index.js';
export { pools } from './pools/index.js';
export { keeper } from './readiness-keeper/index.js';
export { tunnel } from './tunnel/index.js';
export { volumeGuard } from './volume-guard/index.js';
