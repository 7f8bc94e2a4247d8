import { CONVERT_CHECKS } from '../../checks/preflight/index.js';
import type { Command } from '../../cli/command.js';
import { showChange } from '../../cli/context.js';
import { describeHold, type Hold, readHoldsIfAllowed } from '../../cluster/nodes/holds.js';
import { applyConvert } from '../../conversion/apply.js';
import { FILENAME } from '../../conversion/file/format.js';
import { withFleetFile } from '../../conversion/file/read.js';
import { type ConvertObservation, observeForConvert } from '../../conversion/observe.js';
import {
  CONVERSION_GROUPS,
  convertOptions,
  type ConvertOptions,
  OVERWRITE,
  PRE_PULL_FLAGS,
  RETRY,
} from '../../conversion/options.js';
import { planConvert } from '../../conversion/plan.js';
import { prePull } from '../../conversion/pull/apply.js';
import { type PullingPlan, withPulls } from '../../conversion/pull/plan.js';
import type { ClusterChange, Conclusion } from '../../engine/change-cluster.js';
import type { Context } from '../../engine/connect.js';
import { DETAILED_EXIT_CODE, NODES_GO_IN_FLAGS, PACE_FLAGS, ROLLOUT_FLAGS } from '../../engine/options.js';
import { changeNodes } from '../../engine/pace/follow.js';
import { type Preflight, refusingPreflight } from '../../findings/check.js';
import type { PodCache } from '../../servant/pod-cache.js';

export const convertCommand: Command = {
  name: 'convert',
  summary: 'Turn a Kubernetes cluster into an OpenYurt edge cluster',
  note: "A flag that is left out keeps its recorded value, as do the windows and the pace. A run also brings the components and hosts to this yurtctl's.",
  mainFlags: [
    ...['dry-run', 'yes', 'filename', 'selector', 'edge-nodes', 'in-pool', 'cloud-nodes', 'pool-from-label'],
    ...['image-registry', 'skip-unready', 'follow', 'window'],
  ],
  groups: {
    File: { FILENAME, OVERWRITE },
    ...CONVERSION_GROUPS,
    Rollout: { ...ROLLOUT_FLAGS, RETRY, DETAILED_EXIT_CODE },
    Pace: { ...PACE_FLAGS, ...PRE_PULL_FLAGS },
  },
  examples: [
    ['--dry-run', 'Show what would change'],
    ['-c worker-1', 'Convert every worker but one'],
    ['-l region=north --pool-from-label site', 'Convert one region, with a pool for each site'],
    ['--pilot --in-pool store-7 --yurthub-image registry.example.com/yurthub:v1.7.1', 'Try a hub at one site'],
    ['-f fleet.yaml --follow 8h', 'Do what the file says, and take offline nodes as they return'],
    ['--image-registry registry.example.com/openyurt', 'Pull from a mirror'],
  ],
  moreFormats: ['junit'],
  strayHint: NODES_GO_IN_FLAGS,
  async run(call) {
    const { args, file } = await withFleetFile(call);
    return showChange(call, (context) => convert(context, convertOptions(args, file)));
  },
};

export function convert(context: Context, options: ConvertOptions): Promise<Conclusion> {
  const preflight = refusingPreflight(options.ignoredChecks, options);
  return changeNodes(context, options, (ofPass, podCache) => conversion(ofPass, podCache, preflight));
}

export function conversion(
  options: ConvertOptions,
  podCache: PodCache,
  preflight: Preflight,
): ClusterChange<ConvertObservation, PullingPlan> {
  return {
    command: options.endsPilot ? 'pilot' : 'convert',
    options,
    isHeldAFailure: options.endsPilot === 'abort',
    whyIdle: async ({ reader }) => (options.edgeNodes ? undefined : whyFleetHasLeft(await readHoldsIfAllowed(reader))),
    observe: (cluster) => observeForConvert(cluster, options, podCache, preflight),
    plan: (observed) => withPulls(planConvert(observed), observed, observed.options),
    vet: async (plan, observed, { reader }) => [
      ...observed.warnings,
      ...(await preflight(CONVERT_CHECKS, { ...observed, ...plan, nodes: observed.facts.nodes.items, reader })),
    ],
    async apply(plan, session) {
      const rest = await prePull(plan, session, plan.options);
      if (rest) await applyConvert(rest, session, podCache);
    },
  };
}

/** Says why convert must do nothing, not even install components: the whole fleet is held as reverted. */
function whyFleetHasLeft(holds: readonly Hold[] = []): string | undefined {
  const exit = holds.find(({ fleet, reverts, except }) => fleet && reverts && except.length === 0);
  return (
    exit && `The whole fleet is held out of OpenYurt: ${describeHold(exit)}. \`yurtctl unhold --fleet\` ends that.`
  );
}
