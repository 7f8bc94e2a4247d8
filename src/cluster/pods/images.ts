import type { Container, Pod } from '../../kube/types.js';

/** Before this minor version, a kubelet restarts a container whose pull policy has changed. */
export const FIRST_MINOR_WITH_STABLE_HASH = 31;

export const containersOf = ({ spec }: Pod): Container[] => [
  ...(spec?.initContainers ?? []),
  ...(spec?.containers ?? []),
];

/** Returns the name of the container that kubectl would choose. */
export function defaultContainerOf(pod: Pod): string {
  const named = pod.metadata.annotations?.['kubectl.kubernetes.io/default-container'];
  return (containersOf(pod).find(({ name }) => name === named) ?? pod.spec?.containers[0])?.name ?? '';
}

export const hasFinished = ({ status }: Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

/** Whether the pod has run an image of that repository, and so has shown its right to pull from there. */
export function hasRunImage({ status }: Pod, { name, image = '' }: Container): boolean {
  const own = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].find(
    (one) => one.name === name,
  );
  return !!own?.imageID && [own.image, own.imageID].map(fullRepositoryOf).includes(fullRepositoryOf(image));
}

/** Returns an image's name without its tag and digest. */
export const repositoryOf = (image: string): string => image.replace(/(:[^/:@]+)?(@.*)?$/, '');

const fullRepositoryOf = (image: string): string => repositoryOf(fullName(image));

/** Completes an image's name as the kubelet does, since ctr does not. */
export function fullName(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const hasRegistry = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const named = hasRegistry ? image : `docker.io/${rest.length === 0 ? 'library/' : ''}${image}`;
  return /[:@][^/]*$/.test(named) ? named.replace(/:[^/:@]+@/, '@') : `${named}:latest`;
}
