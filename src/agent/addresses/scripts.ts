const HEAD = '#!/bin/sh\n# Written by yurtctl.\n';

// At boot flanneld is ready just after the pods start, and the kubelet retries a failed pod only after 10 to 15 s.
const WAIT_FOR_FLANNEL = `[ "$CNI_COMMAND" != ADD ] || [ -e /run/flannel/subnet.env ] ||
  timeout 15 sh -c 'until [ -e /run/flannel/subnet.env ]; do sleep 0.1; done'
`;

const quoted = (path: string): string => `'${path.replaceAll("'", `'\\''`)}'`;

/** Returns a script that runs the real CNI plugin, with the agent's IPAM scripts first in CNI_PATH. */
export function wrapperScript(plugin: string, ownPlugins: string, waitsForFlannel: boolean): string {
  return `${HEAD}${waitsForFlannel ? WAIT_FOR_FLANNEL : ''}CNI_PATH=${quoted(ownPlugins)}:$CNI_PATH exec ${quoted(plugin)}\n`;
}

/** Returns a script that tries the agent's IPAM program, and falls back to the real calico-ipam on any failure. */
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
 * Returns a script that tries the agent's IPAM program, and on any failure releases what that allocated and runs the
 * real host-local. The program gets half of the kubelet's four minutes: on a slow boot, a late pod is better than one
 * at an address that no caller knows.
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
