const HEAD = '#!/bin/sh\n# Written by yurtctl.\n';

// At a boot flanneld is a moment behind the pods, and the kubelet tries one that failed again only after 10 to 15 s.
const WAIT_FOR_FLANNEL = `[ "$CNI_COMMAND" != ADD ] || [ -e /run/flannel/subnet.env ] ||
  timeout 15 sh -c 'until [ -e /run/flannel/subnet.env ]; do sleep 0.1; done'
`;

const quoted = (path: string): string => `'${path.replaceAll("'", `'\\''`)}'`;

/** Runs the real plugin, with one more folder to find its IPAM in. */
export function wrapperScript(plugin: string, ownPlugins: string, waitsForFlannel: boolean): string {
  return `${HEAD}${waitsForFlannel ? WAIT_FOR_FLANNEL : ''}CNI_PATH=${quoted(ownPlugins)}:$CNI_PATH exec ${quoted(plugin)}\n`;
}

/** Whatever goes wrong in our part, the real calico-ipam gets the request. */
export function calicoIpamScript(home: string, ownPlugins: string, hubCache: string): string {
  const program = [`${home}/nodejs/node`, `${home}/calico-ipam.mjs`, hubCache].map(quoted).join(' ');
  return `${HEAD}CNI_PATH=\${CNI_PATH#${quoted(`${ownPlugins}:`)}}
config=$(cat)
if [ "$CNI_COMMAND" = ADD ] || [ "$CNI_COMMAND" = DEL ]; then
  answer=$(printf %s "$config" | timeout -s KILL 120 sh ${program} 2>/dev/null) && printf %s "$answer" && exit
fi
printf %s "$config" | PATH=$CNI_PATH calico-ipam
`;
}

/**
 * Whatever goes wrong in our part, the real host-local gets the request, with nothing of ours left allocated. Our part
 * gets half of the kubelet's four minutes: at a slow host's boot, a pod is better late than at an address that nobody calls.
 */
export function hostLocalScript(home: string, ownPlugins: string): string {
  return `${HEAD}CNI_PATH=\${CNI_PATH#${quoted(`${ownPlugins}:`)}}
config=$(cat)
if [ "$CNI_COMMAND" = ADD ]; then
  answer=$(printf %s "$config" | timeout -s KILL 120 sh ${quoted(`${home}/nodejs/node`)} ${quoted(`${home}/address.mjs`)} 2>/dev/null) &&
    case $answer in '{'*'}') printf %s "$answer" && exit ;; esac
  printf %s "$config" | CNI_COMMAND=DEL PATH=$CNI_PATH host-local >/dev/null 2>&1
fi
printf %s "$config" | PATH=$CNI_PATH host-local
`;
}
