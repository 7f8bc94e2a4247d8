// What the hosts run in place of Debian's defaults, by environment variable.
export const { CONTAINERD_BIN_DIR } = process.env;
export const PROXY_MODE = process.env.KUBE_PROXY_MODE || 'iptables';
export const HAS_RESOLVED = Boolean(process.env.SYSTEMD_RESOLVED);

export const STACK_UNDER_TEST = [
  `kube-proxy in ${PROXY_MODE} mode`,
  CONTAINERD_BIN_DIR ? 'the given containerd' : "Debian's containerd",
  ...(HAS_RESOLVED ? ['systemd-resolved'] : []),
].join(', ');
