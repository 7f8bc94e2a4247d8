# shellcheck shell=sh
# Gives a pod the address that it had. Offline nobody can update an EndpointSlice, so no other would be called.
# host-local's own store still decides who has an address, so none can be given twice. Beside it each pod has a memory,
# named by its uid, of one line: the boot, the sandbox, and the addresses.

MEMORIES=$SITE_STATE/addresses
ADDRESS_LOCK=/run/yurtctl-addresses.lock
read -r BOOT </proc/sys/kernel/random/boot_id
noted=

# From what the runtime has cached, so that pods which started without us are remembered too.
note_addresses() {
  running=
  for result in "$CNI_RESULTS"/*-eth0; do
    sandbox=${result%-eth0}
    sandbox=${sandbox##*-}
    [ -d "$TASKS/$sandbox" ] || continue
    case $noted in *"$sandbox"*) ;; *) note_result "$result" "$sandbox" || continue ;; esac
    running="$running $sandbox"
  done
  noted=$running
}

note_result() {
  uid=$(grep -oE '"K8S_POD_UID","[0-9a-f-]+"' "$1" | cut -d '"' -f 4)
  addresses=$(sed 's/.*"result"://' "$1" | addresses_in)
  [ -n "$uid" ] && [ -n "$addresses" ] || return 0
  for address in $addresses; do
    # It is this pod's now, whoever had it before.
    grep -lsF " $address " "$MEMORIES"/* | grep -vxF "$MEMORIES/$uid" | xargs -r rm -f
  done
  keep_file "$MEMORIES/$uid" 644 "$BOOT $2 $addresses "
}

# Of a CNI result, in any version.
addresses_in() {
  grep -oE '"(address|ip)": *"[0-9a-f.:]+/' | cut -d '"' -f 4 | tr -d / | xargs
}

forget_departed_pods() {
  [ -d "${KUBELET_ROOT:?}/pods" ] || return 0
  for memory in "$MEMORIES"/*; do
    [ ! -e "$memory" ] || [ -d "$KUBELET_ROOT/pods/${memory##*/}" ] || rm -f "$memory"
  done
}

# host-local's ADD. Where this fails, the caller asks host-local itself.
give_address() {
  config=$(cat)
  uid=$(printf %s "${CNI_ARGS:-}" | tr ';' '\n' | sed -n 's/^K8S_POD_UID=\([0-9a-f-]*\)$/\1/p')
  [ -n "$uid" ] && [ "${CNI_IFNAME:-}" = eth0 ] || return 1
  # Someone else has asked for an address.
  case "$config;$CNI_ARGS" in *'"ips"'* | *';IP='*) return 1 ;; esac
  exec 9>>"$ADDRESS_LOCK"
  # At a boot all pods ask at once. Only one that looks for a new address may hold another's for a moment.
  { { flock --shared 9 && give_old_address; } || { flock 9 && give_new_address; }; } && printf %s "$answer"
}

# host_local COMMAND SANDBOX [CONFIG]
host_local() {
  printf %s "${3:-$config}" | CNI_COMMAND=$1 CNI_CONTAINERID=$2 PATH=${CNI_PATH:?} host-local
}

give_old_address() {
  [ -f "$MEMORIES/$uid" ] && read -r boot sandbox addresses <"$MEMORIES/$uid" || return 1
  # Its store outlasts a power cut. A sandbox of this boot may still run, and is the runtime's to end.
  [ "$boot" = "$BOOT" ] || { host_local DEL "$sandbox" >/dev/null; free_torn_addresses; }
  quoted=$(printf %s "$addresses" | sed 's/ /","/g')
  answer=$(host_local ADD "${CNI_CONTAINERID:?}" "${config%\}*},\"args\":{\"cni\":{\"ips\":[\"$quoted\"]}}}")
}

# host-local does not sync its store, so a power cut can leave an address's file empty: taken, and nobody's to give back.
# Under host-local's own lock, no file is empty for being half written.
free_torn_addresses() {
  store=$(printf %s "$config" | grep -oE '"dataDir": *"[^"]+' | cut -d '"' -f 4)
  for network in "${store:-/var/lib/cni/networks}"/*/; do
    [ ! -d "$network" ] || (flock 8 && remove_torn '[[:alnum:]]' "$network"[0-9a-f]*[.:]*) 8>>"${network}lock"
  done
}

# Passes over what pods that have not started since the reboot will ask for. host-local goes round its range, so
# asking again gives the next. If all that is free is spoken for, this pod starts all the same.
give_new_address() {
  awaited=$(grep -hsv "^$BOOT " "$MEMORIES"/*)
  passed=
  while answer=$(host_local ADD "${CNI_CONTAINERID:?}"); do
    [ -n "$awaited" ] || return 0
    taken=
    for address in $(printf %s "$answer" | addresses_in); do
      case $awaited in *" $address "*) taken=$address ;; esac
    done
    case "$passed " in *" $taken "*) return 0 ;; esac
    [ -n "$taken" ] || return 0
    passed="$passed $taken"
    host_local DEL "$CNI_CONTAINERID" >/dev/null || return 1
  done
  return 1
}
