import { Refusal } from '../errors.js';
import { quoted } from '../text.js';
import type { Release } from './release.js';
import { V0_6_1 } from './v0.6.1.js';
import { V1_7_0 } from './v1.7.0.js';

/** Newest first. */
export const RELEASES: readonly Release[] = [V1_7_0, V0_6_1];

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

/** The release for a cluster that has none yet. A server outside every line gets the nearest, and fails its check. */
export function releaseFor(serverMinor: number): Release {
  return RELEASES.find(({ kubernetes }) => serverMinor >= kubernetes.oldest) ?? V0_6_1;
}

/** The recorded release stays: the lines share no manager, so no node could be moved from one to the other. */
export function chooseRelease(serverMinor: number, recorded: string | undefined, asked?: string): Release {
  if (recorded !== undefined && asked !== undefined && recorded !== asked) {
    throw new Refusal(
      'ReleaseChange',
      `This cluster was converted with OpenYurt ${recorded}, and cannot be changed to ${asked} in place`,
      'Run `yurtctl revert`, then convert again.',
    );
  }
  const version = recorded ?? asked;
  return version === undefined ? releaseFor(serverMinor) : releaseNamed(version);
}
