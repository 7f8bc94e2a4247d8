import * as v from 'valibot';
import { pause } from '../../async.js';
import { StateFile } from '../state-file.js';
import type { Log } from '../system.js';

const PROBE_EVERY_MS = 4000;
// The hub needs a moment to catch up with what changed elsewhere, and a link that flaps stays down.
const SUCCESSES_UNTIL_UP = 3;

/** Tracks whether the API server answers. The hub's own verdict takes up to 16 s, and it tells nobody. */
export class Uplink {
  isUp: boolean;
  private readonly stateFile: StateFile<boolean>;
  private isNeeded = false;
  private isWatching = false;

  constructor(
    { memoryFolder, isBoot }: { memoryFolder: string; isBoot: boolean },
    private readonly probe: () => Promise<boolean>,
    private readonly onChange: () => void,
    private readonly log: Log,
    private readonly everyMs = PROBE_EVERY_MS,
  ) {
    this.stateFile = new StateFile(`${memoryFolder}/uplink.json`, v.boolean());
    this.isUp = this.stateFile.read() ?? !isBoot;
    this.stateFile.write(this.isUp);
  }

  /** Probes cost a metered link, so they are sent only while some Service depends on the answer. */
  setNeeded(isNeeded: boolean): void {
    this.isNeeded = isNeeded;
    if (isNeeded && !this.isWatching) void this.watch();
  }

  private async watch(): Promise<void> {
    this.isWatching = true;
    for (let successes = 0; this.isNeeded;) {
      successes = (await this.probe()) ? successes + 1 : 0;
      if (successes === 0 || successes >= SUCCESSES_UNTIL_UP) this.set(successes > 0);
      await pause(this.everyMs);
    }
    this.isWatching = false;
  }

  private set(isUp: boolean): void {
    if (isUp === this.isUp) return;
    this.stateFile.write((this.isUp = isUp));
    this.log(isUp ? 'the uplink is up' : 'the API server does not answer, so calls stay at the site where they can');
    this.onChange();
  }
}
