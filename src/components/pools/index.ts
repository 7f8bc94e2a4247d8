import type { ObjectRef } from '../../kube/types.js';
import { component } from '../component.js';

const isPool = ({ kind }: ObjectRef): boolean => kind === 'NodePool';

export const pools = component({
  rank: 90,
  render: ({ release: { nodePoolApi, version }, layout, templates }) =>
    nodePoolApi === undefined ? [] : templates([`${version}/nodepools`], { pools: layout.pools }),
  // The manager serves the NodePool webhook, so it must be ready first.
  isLate: isPool,
});

export const NODE_POOL_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  name: 'nodepools.apps.openyurt.io',
};
