import { TUNNEL_AGENT, TUNNEL_SERVER } from '../../releases/keys.js';
import { component } from '../component.js';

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
