import { formatDocument } from '../../cli/documents.js';
import { groupBy } from '../../collections.js';
import { fullName, repositoryOf } from '../../cluster/pods/images.js';

/** `-o json` prints this as it is. */
export interface NeededImage {
  name: string;
  /** The reference that the cluster will pull. */
  image: string;
  /** The upstream reference, if `image` is a copy in a mirror. */
  source?: string;
}

/** An image that has its usual name in the mirror comes from the usual repository, by the same tag or digest. */
export function withSource(name: string, image: string, mirror: string, usual: string): NeededImage {
  const source = repositoryOf(usual) + image.slice(repositoryOf(image).length);
  const isCopy = repositoryOf(image) === `${mirror}/${repositoryOf(usual).replace(/.*\//, '')}`;
  return isCopy && source !== image ? { name, image, source } : { name, image };
}

const sourcesOf = (images: readonly NeededImage[]): string[] => [
  ...new Set(images.map(({ image, source = image }) => fullName(source))),
];

/** The formats for mirroring tools, by the value of -o. */
export const MIRROR_FORMATS: Readonly<Record<string, (images: readonly NeededImage[]) => string>> = {
  // No tool takes a tag and a digest at once. The copy gets the tag, which saves it from garbage collection.
  pairs: (images) =>
    images
      .flatMap(({ image, source }) =>
        source ? `${fullName(source)} ${fullName(image.replace(/(:[^/:@]+)@.*/, '$1'))}\n` : [],
      )
      .join(''),

  skopeo(images) {
    const parts = sourcesOf(images).map((source) => {
      const [registry = '', ...path] = repositoryOf(source).split('/');
      return { registry, path: path.join('/'), reference: source.slice(repositoryOf(source).length + 1) };
    });
    const registries = groupBy(parts, ({ registry }) => registry).map(([registry, own]) => {
      const references = groupBy(own, ({ path }) => path).map(
        ([path, same]) => [path, same.map(({ reference }) => reference)] as const,
      );
      return [registry, { images: Object.fromEntries(references) }] as const;
    });
    return formatDocument(Object.fromEntries(registries), 'yaml');
  },

  hauler(images) {
    const header = { apiVersion: 'content.hauler.cattle.io/v1', kind: 'Images', metadata: { name: 'yurtctl' } };
    return formatDocument({ ...header, spec: { images: sourcesOf(images).map((name) => ({ name })) } }, 'yaml');
  },
};
