import { Refusal } from '../errors.js';
import { quoted } from '../text.js';
import type { Release } from './release.js';
import { V1_7_0 } from './v1.7.0.js';

const RELEASES: readonly Release[] = [V1_7_0];

export const NEWEST_RELEASE = V1_7_0;

export const RELEASE_VERSIONS = RELEASES.map(({ version }) => version);

export function releaseNamed(version: string): Release {
  const release = RELEASES.find((candidate) => [version, `v${version}`].includes(candidate.version));
  if (release) return release;
  throw new Refusal(
    'UnknownRelease',
    `This yurtctl does not know OpenYurt ${quoted(version)}`,
    `Use one of: ${RELEASE_VERSIONS.join(', ')}.`,
  );
}
