import type { Json } from './control-plane/api.js';
import { Fleet } from './fleet.js';
import { isPrePull } from './simulation/index.js';
import { waitFor } from './wait.js';
import { podSpec, workload } from './workloads.js';

export const SHOP = '/api/v1/namespaces/shop';
const APPS = '/apis/apps/v1/namespaces/shop';

/** An app `till` on a simulated fleet, whose image is `till:VERSION`. */
export class ReleasedApp {
  private constructor(
    private readonly fleet: Fleet,
    readonly path: string,
  ) {}

  static async deploy(
    fleet: Fleet,
    pods: number,
    { kind = 'DaemonSet', spec = {} as Json, pod = {} as Json } = {},
  ): Promise<ReleasedApp> {
    if (!(await fleet.api.tryGet(SHOP)))
      await fleet.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } });
    await waitFor('its ServiceAccount', () => fleet.api.get(`${SHOP}/serviceaccounts/default`));
    const object = workload('DaemonSet', 'till', podSpec('till:1', pod), 'shop');
    await fleet.create({ ...object, kind, spec: { ...object.spec, updateStrategy: { type: 'OnDelete' }, ...spec } });
    await fleet.readyPods('till', pods);
    return new ReleasedApp(fleet, `${APPS}/${kind.toLowerCase()}s/till`);
  }

  release(version: number | string): Promise<Json> {
    const containers = [{ name: 'main', image: `till:${version}` }];
    return this.fleet.api.patch(this.path, { spec: { template: { spec: { containers } } } }, 'strategic');
  }

  async pods(): Promise<Json[]> {
    return (await this.fleet.api.get(`${SHOP}/pods?labelSelector=app=till`)).items;
  }

  /** The nodes whose pod has that version. */
  async nodesAt(version: number | string): Promise<string[]> {
    return (await this.pods())
      .filter((pod) => versionOf(pod) === `${version}`)
      .map(({ spec }) => spec.nodeName)
      .sort();
  }

  async prePullPods(): Promise<Json[]> {
    return (await this.fleet.api.get(`${SHOP}/pods`)).items.filter(isPrePull);
  }

  /** Its verdicts and its pre-pull pods must go with it. */
  async remove(): Promise<void> {
    const { api } = this.fleet;
    await api.delete(this.path);
    await waitFor('all that the app owns to go', async () => {
      const [pods, configMaps] = await Promise.all([api.get(`${SHOP}/pods`), api.get(`${SHOP}/configmaps`)]);
      return (
        pods.items.length === 0 &&
        !configMaps.items.some(({ metadata }: Json) => metadata.name.startsWith('yurtctl-rollout'))
      );
    });
  }
}

export const versionOf = ({ spec }: Json): string => spec.containers[0].image.split(':').at(-1);
