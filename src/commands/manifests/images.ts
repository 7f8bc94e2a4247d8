import type { CommandRun } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';
import { thisMachine } from '../../cli/this-machine.js';
import { ADD_ON_SETTINGS, listImages } from '../../components/index.js';
import { FILENAME } from '../../conversion/file/format.js';
import { withFleetFile } from '../../conversion/file/read.js';
import { beforeAnyChange } from '../../errors.js';
import { namesOf, toggle } from '../../flags/flag.js';
import { merged } from '../../host/config/documents.js';
import { readHostConfig } from '../../host/config/file.js';
import { FLANNEL_REGISTRY, flannelImages, kubernetesImages } from '../../host/images/needed.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS, IMAGE_SETTINGS, imageOf } from '../../settings/images.js';
import { confineNodes } from '../../settings/security.js';
import { SITE_SETTINGS } from '../../settings/site.js';
import { HOST_FLAGS, NEW_CLUSTER_FLAGS } from '../host-command.js';
import { MIRROR_FORMATS, type NeededImage, withSource } from './mirror.js';
import { offlineResult } from './offline.js';

const INIT = toggle('init', "Also those that init and join need: Kubernetes's own, and flannel's");
const INIT_FLAGS = {
  file: HOST_FLAGS.file,
  artifacts: { ...HOST_FLAGS.artifacts, describe: 'Folder with the kubeadm to ask', shownDefault: 'the one on PATH' },
  ...NEW_CLUSTER_FLAGS,
};

export const imagesCommand: Command = {
  name: 'images',
  summary: 'List the images that convert pulls; needs no cluster',
  note: '-o pairs gives each source and its name in the mirror. -o skopeo and -o hauler give the file that each syncs from.',
  groups: {
    Options: { FILENAME, ...IMAGE_SETTINGS, ...IMAGE_FLAGS, ...SITE_SETTINGS, confineNodes },
    'Add-ons': ADD_ON_SETTINGS,
    'A new cluster': { INIT, ...INIT_FLAGS },
  },
  examples: [
    ['-t', 'All images, to copy to a mirror'],
    ['--image-registry registry.example.com/openyurt -o pairs', 'For `xargs -L 1 crane copy`'],
  ],
  moreFormats: Object.keys(MIRROR_FORMATS),
  async run(call) {
    const { args, file } = await withFleetFile(call);
    const piloted = file?.pilot?.settings.images?.yurthub;
    const images = [
      ...offlineResult(call, args, (settings) => ofConversion(settings, piloted)),
      ...(args.read(INIT) ? await beforeAnyChange(() => ofNewCluster(call)) : []),
    ];
    if (!args.read(INIT)) call.noEffect(namesOf(INIT_FLAGS), 'without --init');
    const text = MIRROR_FORMATS[call.output]?.(images);
    if (call.output === 'pairs') warnOfUnpaired(call, images);
    if (text === undefined)
      return call.show(
        { images },
        images.map(({ image }) => image),
      );
    call.io.stdout.write(text);
    return EXIT.ok;
  },
};

function warnOfUnpaired(call: CommandRun, images: readonly NeededImage[]): void {
  const unpaired = images.filter(({ source }) => !source).map(({ image }) => image);
  if (unpaired.length === images.length)
    call.log('warning: No image is in a mirror, so none is to be copied. Name one with --image-registry.');
  else if (unpaired.length > 0)
    call.log(`warning: These are not copies in a mirror, and so are left out: ${unpaired.join(', ')}`);
}

function ofConversion(settings: Settings, piloted: string | undefined): NeededImage[] {
  const usual = { ...settings, images: {}, imageRegistry: IMAGE_SETTINGS.imageRegistry.initial };
  return [...listImages(settings), ...(piloted ? [{ name: 'yurthub', image: piloted } as const] : [])].map(
    ({ name, image }) => withSource(name, image, settings.imageRegistry, imageOf(usual, name)),
  );
}

async function ofNewCluster({ args, io }: CommandRun): Promise<NeededImage[]> {
  const { file, artifacts, kubernetesVersion, cni, flannelRegistry } = args.readAll(INIT_FLAGS);
  const cluster = merged((await readHostConfig(file)).documents.ClusterConfiguration, { kubernetesVersion });
  const ofKubernetes = await kubernetesImages(thisMachine(io, io.trapSignals()), cluster, artifacts);
  const [own, usual] = [flannelImages(flannelRegistry), flannelImages(FLANNEL_REGISTRY)];
  const ofFlannel = (['image', 'pluginImage'] as const).map((key) => ({ image: own[key], source: usual[key] }));
  return [...ofKubernetes, ...(cni === 'flannel' ? ofFlannel : [])].map(({ image, source }) => ({
    name: image.replace(/^.*\/|:.*$/g, ''),
    image,
    source: source === image ? undefined : source,
  }));
}
