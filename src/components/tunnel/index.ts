import { component } from '../component.js';
import { flagValuesOf, podOf } from '../pods.js';

const [TUNNEL_SERVER, TUNNEL_AGENT] = ['yurt-tunnel-server', 'yurt-tunnel-agent'] as const;

export const tunnel = component({
  rank: 30,
  isWanted: (settings) => settings.tunnel,
  render: ({ settings, templates }) =>
    templates(['tunnel/rbac', 'tunnel/server', 'tunnel/agent'], tunnelValues(settings.tunnelServerAddress)),
  workloads: () => [
    { name: TUNNEL_SERVER, image: TUNNEL_SERVER, on: 'cloud' },
    { name: TUNNEL_AGENT, image: TUNNEL_AGENT, on: 'edge' },
  ],
  warnings: ({ settings, given }) => [
    Boolean(given.tunnelServerAddress) &&
      !settings.tunnel &&
      '--yurt-tunnel-server-address has no effect without --deploy-yurttunnel.',
  ],
  recover: (objects) => ({
    tunnel: (podOf(objects, TUNNEL_SERVER) ?? podOf(objects, TUNNEL_AGENT)) !== undefined,
    tunnelServerAddress: flagValuesOf(podOf(objects, TUNNEL_AGENT), '--tunnelserver-addr')[0] ?? '',
  }),
});

function tunnelValues(address: string): { tunnelServerArg: string; tunnelAgentArg: string } {
  if (address === '') return { tunnelServerArg: '', tunnelAgentArg: '' };
  const host = address.replace(/:\d+$/, '').replace(/^\[|\]$/g, '');
  const isIp = /^[\d.]+$|:/.test(host);
  return {
    tunnelServerArg: `${isIp ? '--cert-ips' : '--cert-dns-names'}=${host}`,
    tunnelAgentArg: `--tunnelserver-addr=${address}`,
  };
}
