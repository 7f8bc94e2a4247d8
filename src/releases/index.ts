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

/** The default release for a Kubernetes version. An unsupported version gets the nearest, and fails its check. */
export function releaseFor(serverMinor: number): Release {
  return RELEASES.find(({ kubernetes }) => serverMinor >= kubernetes.oldest) ?? V0_6_1;
}

/** A cluster keeps its recorded release: the releases have different managers, so nodes cannot move between them. */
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
