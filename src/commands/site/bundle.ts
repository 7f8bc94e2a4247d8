import { SITE_STATE } from '../../agent/paths.js';
import { readText } from '../../agent/system.js';
import { Archive, type MissingItem } from '../../cli/bundle/archive.js';
import { secretValuesIn } from '../../cli/bundle/known-secrets.js';
import { Redactor } from '../../cli/bundle/redactor.js';
import type { Screen } from '../../cli/screen.js';
import { containersOf } from '../../cluster/pods/images.js';
import { slimPod } from '../../cluster/pods/pods.js';
import type { Secret } from '../../kube/types.js';
import { type Part, PARTS_OF_A_HOST } from '../../servant/log-collector/parts.js';
import { parseJson } from '../../stored.js';
import { runsOf } from './containers.js';
import { type LogLimits, readPart, type ThisHost } from './host.js';
import { siteStatusLines } from './screen.js';
import { readSiteStatus } from './status.js';

/** Bundles what `support-bundle` takes from a node, and `site status`. Returns what could not be collected. */
export function writeSiteBundle(
  host: ThisHost,
  file: string,
  extent: LogLimits,
  screen: Screen,
): Promise<MissingItem[]> {
  const { cache } = host;
  return Archive.writing(file, async (archive) => {
    archive.redactor = new Redactor(
      secretValuesIn(cache.keysOf('secrets').flatMap((key) => (cache.object(key) as Secret | undefined) ?? [])),
    );
    const status = await readSiteStatus(host);
    archive.addData('status.json', status);
    archive.addText('status.txt', screen.textOf('text', status, siteStatusLines(status, screen, true)));
    archive.addData('outages.json', parseJson(readText(`${SITE_STATE}/outages.json`)) ?? null);
    const logs = cache
      .pods()
      .filter((pod) => slimPod(pod).system)
      .flatMap((pod) =>
        containersOf(pod).flatMap(({ name }) =>
          runsOf(pod, name)
            .slice(0, 2)
            .map((id, age): [string, Part] => [
              `logs/${pod.metadata.name}/${name}${age > 0 ? '.previous' : ''}.log`,
              ['container', id],
            ]),
        ),
      );
    for (const [name, part] of [...PARTS_OF_A_HOST, ...logs])
      await archive.attempt(name, async () => archive.addText(name, await readPart(host, part, extent)));
    return archive.gaps;
  });
}
