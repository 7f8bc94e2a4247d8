import { commandForNodes, reconvert } from '../cluster/nodes/repairs.js';
import { groupBy } from '../collections.js';
import { type Finding, findingForNodes } from '../findings/check.js';
import { NEWEST_RELEASE, releaseNamed } from '../releases/index.js';
import { hasFeature, whyUnsupportedOn } from '../servant/features.js';
import { type Feature, flagOf } from '../settings/site.js';
import { shellLine } from '../text.js';
import type { CheckInput } from './component.js';

/** How `missingFeatureOf` words and rates its findings. */
interface MissingFeatureOptions {
  /** What happens on a node without the feature. */
  harm: string;
  /** Why no node of this cluster can have the feature. */
  whyUnsupported?: string;
  severity?: Finding['severity'];
  /** The severity for a node that cannot have the feature. */
  severityIfUnsupported?: Finding['severity'];
  /** What convert restarts when it turns the feature on. */
  restarts?: string;
}

export function nodesWith({ edgeNodes }: CheckInput, feature: Feature): CheckInput['edgeNodes'] {
  return edgeNodes.filter(({ record }) => hasFeature(record, feature));
}

/**
 * Returns findings for the edge nodes that lack a feature, by cause. By default, only what yurtctl can fix is an error.
 */
export function missingFeatureOf(
  { edgeNodes, settings, unchosen }: Pick<CheckInput, 'edgeNodes' | 'settings' | 'unchosen'>,
  feature: Feature,
  {
    harm: message,
    whyUnsupported,
    severity = 'error',
    severityIfUnsupported = 'warning',
    restarts = 'each hub and kubelet, and no workload',
  }: MissingFeatureOptions,
): (Finding | undefined)[] {
  if (!releaseNamed(settings.release).servesSites) {
    const remedy = `${flagOf(feature)} needs OpenYurt ${NEWEST_RELEASE.version}.`;
    return [findingForNodes(edgeNodes, { severity: severityIfUnsupported, message, remedy })];
  }
  if (whyUnsupported !== undefined) {
    const remedy = `${flagOf(feature)} cannot help while ${whyUnsupported}.`;
    return [findingForNodes(edgeNodes, { severity: 'warning', message, remedy })];
  }
  if (!settings[feature]) {
    const isChosen = !unchosen.includes(feature);
    const remedy = `${isChosen ? 'Turn it on, in one run with any other such flag' : 'A plain convert turns it on'}. A run restarts ${restarts}:`;
    const command = shellLine('yurtctl', 'convert', ...(isChosen ? [flagOf(feature)] : []));
    return [findingForNodes(edgeNodes, { severity, message, remedy, command })];
  }
  const lacking = edgeNodes.filter(({ record }) => !hasFeature(record, feature));
  return groupBy(lacking, ({ record }) => whyUnsupportedOn(record, feature) ?? '').map(([whyLeftOut, nodes]) =>
    whyLeftOut === ''
      ? findingForNodes(
          nodes,
          { severity, message, remedy: `Roll ${flagOf(feature)} out:` },
          commandForNodes('convert'),
        )
      : findingForNodes(
          nodes,
          {
            severity: severityIfUnsupported,
            message,
            remedy: `${flagOf(feature)} was left out, because ${whyLeftOut}. If that has changed:`,
          },
          reconvert,
        ),
  );
}
