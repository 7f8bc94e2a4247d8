import { notEmpty, repeated, value, withDefault } from '../../flags/flag.js';
import { duration, mapped, oneOf, textThat, wholeNumber } from '../../flags/forms.js';
import type { MaxFailures } from './failure-budget.js';
import { WINDOW } from './window.js';

const FAILURE_BUDGET = mapped(
  textThat(/^(\d{1,9}|(100|\d{1,2}(\.\d+)?)%)$/, 'Give a number of nodes, such as 3, or a share, such as 10%.'),
  (text): MaxFailures => (text.endsWith('%') ? { percent: parseFloat(text) } : { nodes: Number(text) }),
);

/** The pace: when and how fast nodes are changed. Convert records these flags as defaults for later runs. */
export const RECORDED_FLAGS = {
  windows: notEmpty(
    repeated(
      'window',
      "Touch nodes only then, as 'Mon-Fri 01:00-05:00 Europe/Berlin'; repeatable. always is for one run, and off clears those recorded",
      WINDOW,
    ),
    'Give a window, always or off.',
  ),
  canary: withDefault('1', value('canary', 'Nodes of each architecture and OS image that go first', wholeNumber(0))),
  canaryWaitMs: value('canary-wait', 'Watch the canaries stay healthy for this long before going on', duration(0)),
  concurrency: withDefault('50', value('concurrency', 'Nodes in flight at once', wholeNumber(1))),
  maxPerPool: value(
    'max-per-pool',
    'Nodes of one pool in flight at once, or 0 for any; a failure then stops its pool',
    mapped(wholeNumber(0), (most) => most || undefined),
  ),
  maxFailures: withDefault(
    '10%',
    value('max-failures', 'Start no more nodes once more than N, or P%, have failed', FAILURE_BUDGET),
  ),
  jobTimeoutMs: withDefault('5m', value('wait-servant-job-timeout', 'Time limit for each node', duration(1000))),
  prePull: value(
    'pre-pull',
    'First fetch the images to the nodes; =only stops there',
    oneOf(['first', 'only', 'off']),
    {
      ifAlone: 'first',
    },
  ),
  pullTimeoutMs: withDefault('1h', value('pre-pull-timeout', "Time limit for each node's download", duration(1000))),
};
