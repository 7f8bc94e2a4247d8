import { runInPod } from '../run-in-pod.js';
import { LISTENER_FLAGS } from '../webhooks/flags.js';
import { GUARD_FLAGS, serveGuard } from './review.js';

await runInPod({ ...LISTENER_FLAGS, ...GUARD_FLAGS }, serveGuard);
