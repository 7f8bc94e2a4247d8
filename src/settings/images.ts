import { type Flag, toggle, value } from '../flags/flag.js';
import { ANY_TEXT, mapped, orEmpty } from '../flags/forms.js';
import { NEWEST_RELEASE, RELEASE_VERSIONS, releaseNamed } from '../releases/index.js';
import { TUNNEL_AGENT, TUNNEL_SERVER } from '../releases/keys.js';
import { IMAGE_NAMES, type ImageName, type Release } from '../releases/release.js';
import { IMAGE, REGISTRY } from './addresses.js';
import { podOf } from './recovery.js';
import { defineSetting, type Remembered } from './setting.js';

const NODEJS_IMAGE = 'node:22.20.0-alpine';

/** The --NAME-image flags. Their values are stored together, as `images`. */
export const IMAGE_FLAGS = Object.fromEntries(
  IMAGE_NAMES.map((name) => {
    const use = name === 'nodejs' ? ", for the site agent and yurtctl's own controllers" : '';
    return [name, value(`${name}-image`, `Full name of the ${name} image${use}`, orEmpty(IMAGE))];
  }),
) as Record<ImageName, Flag<string | undefined>>;

/** The settings that decide which images are needed. */
export const IMAGE_SETTINGS = {
  release: defineSetting(
    value(
      'openyurt-version',
      'OpenYurt release',
      { ...mapped(ANY_TEXT, (text) => releaseNamed(text).version), offers: RELEASE_VERSIONS },
      { shownDefault: 'v1.7.0; v0.6.1 before Kubernetes 1.22' },
    ),
    NEWEST_RELEASE.version,
    { initialIn: ({ version }) => version },
  ),
  tunnel: defineSetting(
    toggle('deploy-yurttunnel', 'Install the tunnel, for logs and exec on nodes that the cloud cannot dial', {
      alias: 't',
    }),
    false,
    { recover: (objects) => [TUNNEL_SERVER, TUNNEL_AGENT].some((name) => podOf(objects, name)) },
  ),
  imageRegistry: defineSetting(
    value('image-registry', 'Where the images are, as REGISTRY/NAME:TAG', REGISTRY),
    'openyurt',
  ),
};

/** `images` holds the images that a --NAME-image flag gave in full, by name. */
export type ImageSettings = Remembered<typeof IMAGE_SETTINGS> & { images: Record<string, string> };

export function imageOf({ images, imageRegistry: registry, release }: ImageSettings, name: ImageName): string {
  if (name !== 'nodejs') return images[name] ?? `${registry}/${name}:${release}`;
  const isMirror = registry !== IMAGE_SETTINGS.imageRegistry.initial;
  return images[name] ?? (isMirror ? `${registry}/${NODEJS_IMAGE}` : NODEJS_IMAGE);
}

/** Returns the name of the manager that this release does not run. */
export function otherLinesManager({ manager }: Release): string {
  return manager === 'yurt-manager' ? 'yurt-controller-manager' : 'yurt-manager';
}

export function mayBeOfAnotherRelease(image: string, release: string): boolean {
  const [name = '', digest] = image.split('@');
  // With neither a tag nor a digest, the runtime pulls `latest`.
  const tag = /:([^:/]+)$/.exec(name)?.[1] ?? (digest === undefined ? 'latest' : '');
  const line = /^v?(\d+\.\d+\.)\d/.exec(tag)?.[1];
  return tag === 'latest' || (line !== undefined && !release.startsWith(`v${line}`));
}
