import { releaseNamed } from '../../releases/index.js';
import type { Settings } from '../../settings/core.js';
import { featuresOn } from '../../settings/site.js';
import { component } from '../component.js';
import { readPodRanges } from './pod-ranges.js';
import { readinessCheck } from './readiness-check.js';
import { startCheck } from './start-check.js';

type Ranges = Record<'podRanges' | 'cloudRanges', string>;

const UNSEEN: Ranges = { podRanges: '', cloudRanges: '' };

/** What the site agents need in the cluster. The servant puts the agent itself on each host. */
export const siteAgent = component<Settings, Ranges>({
  rank: 25,
  isWanted: (settings) => releaseNamed(settings.release).servesSites && featuresOn(settings).length > 0,
  async observe(reader, _, { nodes, cloud }) {
    const podRanges = await readPodRanges(reader, nodes);
    const cloudRanges = cloud.flatMap((node) => node.podRanges).sort();
    return { podRanges: podRanges.join(' '), cloudRanges: cloudRanges.join(' ') };
  },
  render: ({ seen = UNSEEN, templates }) => templates(['add-ons/site-agent'], seen),
  needsCluster: () => true,
  otherImages: ['nodejs'],
  checks: { Autonomy: [readinessCheck], Offline: [startCheck] },
});
