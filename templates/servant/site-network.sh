# shellcheck shell=sh
# Puts site-addresses.sh in front of host-local, and edits no file of the CNI's, which rewrites its own at every start.
# A copy of its configuration sorts first, and names a wrapper in place of its plugin. The wrapper runs that plugin
# with one more folder to find host-local in. So each piece that goes missing leaves the network as it was.

ADDRESSES_GAP=
OWN_CONFIG=00-00-yurtctl
# Where containerd has a folder for each sandbox that runs. Empty while no address is kept.
TASKS=
containerd_pid=0
hooked=
# The copy, and the plugins that it was written with.
copy='' copied_types=''
# Names plugins that someone else put in the copy. They would come back each time, so the copy does not.
GAVE_WAY=$SITE_STATE/gave-way

# hook_network yes|no: follows the CNI's configuration. With yes it looks at everything anew.
hook_network() {
  [ -d "/proc/$containerd_pid" ] || read_containerd "$1" || return 0
  [ "$1" = no ] || hooked=
  find_network_config
  seen=$config_file$(cksum "$config_file" "$conf_dir/$OWN_CONFIG".* 2>/dev/null)
  [ "$seen" != "$hooked" ] || [ ! -x "${wrapper:-/}" ] || return 0
  note_added_plugins
  ADDRESSES_GAP=$(why_no_hook)
  if [ -z "$ADDRESSES_GAP" ] && [ -n "$config_file" ]; then
    install_hooks || ADDRESSES_GAP="a plugin cannot be added in $bin_dirs, or its configuration in $conf_dir"
  fi
  if [ -n "$ADDRESSES_GAP" ] || [ -z "$config_file" ]; then
    unhook_network
    TASKS='' wrapper='' copied_types=''
  fi
  hooked=$config_file$(cksum "$config_file" "$conf_dir/$OWN_CONFIG".* 2>/dev/null)
}

# Fails while containerd does not run, as early in a boot, and then nothing is changed.
read_containerd() {
  [ "$containerd_pid" != none ] || [ "$1" = yes ] || return 1
  ADDRESSES_GAP="the runtime is not containerd.service"
  if systemctl is-active --quiet crio.service cri-docker.service; then
    containerd_pid=none
    unhook_network
    return 1
  fi
  containerd_pid=$(unit_pid containerd.service) || { containerd_pid=0 && return 1; }
  config_path=$(flag_of "$containerd_pid" config)
  runtime_config=$("/proc/$containerd_pid/exe" ${config_path:+--config "$config_path"} config dump 2>/dev/null) ||
    { containerd_pid=0 && return 1; }
  conf_dir=$(runtime_setting conf_dir) bin_dirs=$(runtime_setting 'bin_dirs\{0,1\}') hooked=
}

runtime_setting() {
  printf '%s\n' "$runtime_config" | sed -n "s/^ *$1 *= *//p" | tr -d "\"'[]" | tr ', ' '[\n*]' | grep . | head -n "${2:-9}" | xargs
}

# The first by name, as the runtime chooses.
find_network_config() {
  for config_file in "$conf_dir"/*; do
    case ${config_file##*/} in "$OWN_CONFIG".*) ;; *.conf | *.conflist | *.json) [ ! -s "$config_file" ] || return 0 ;; esac
  done
  config_file=
}

plugin_types() {
  grep -soE '"type"[[:space:]]*:[[:space:]]*"[A-Za-z0-9_-]+"' "$1" | cut -d '"' -f 4
}

note_added_plugins() {
  [ -n "$copied_types" ] || return 0
  added=$(plugin_types "$copy" | grep -vxF "$copied_types" | xargs)
  [ -z "$added" ] || echo "$added" | write_file "$GAVE_WAY" 644
}

# Prints nothing where nothing is in the way.
why_no_hook() {
  case " $(runtime_setting disabled_plugins) " in *[\ .]cri\ *) echo "the runtime is not containerd.service" && return ;; esac
  [ "$(runtime_setting max_conf_num)" = 1 ] || { echo "containerd attaches pods to several networks" && return; }
  [ ! -e "$GAVE_WAY" ] || { echo "the installer of $(cat "$GAVE_WAY") edits the CNI's first file" && return; }
  [ -n "$config_file" ] || return
  name=${config_file##*/}
  types=" $(plugin_types "$config_file" | xargs) "
  case $types in
  *istio-cni* | *linkerd-cni* | *kuma-cni*) echo "the installer of a service mesh edits the CNI's first file" && return ;;
  *multus* | *-ipam\ * | *\ whereabouts\ * | *\ dhcp\ * | *\ static\ *) ;;
  *\ flannel\ * | *\ host-local\ *)
    [ "$(printf '%s\n' "$name" "$OWN_CONFIG." | sort | head -n 1)" = "$name" ] || return
    echo "no name sorts before that of $name" && return
    ;;
  esac
  echo "the addresses of $name do not come from host-local"
}

# Sets type and plugin to the first in the configuration that is there. flannel names its delegate too, in any order.
find_plugin() {
  for type in $(plugin_types "$config_file" | grep -x flannel || plugin_types "$config_file" | grep -vx host-local); do
    for folder in $bin_dirs; do
      plugin=$folder/$type
      [ ! -x "$plugin" ] || return 0
    done
  done
  return 1
}

# The configuration comes last, once all that it names is known to run.
install_hooks() {
  copied_types=
  find_plugin || return 1
  wrapper=$folder/yurtctl-$type copy=$conf_dir/$OWN_CONFIG.${config_file##*.}
  wanted=$(printf '%s\n' "$copy" "$wrapper")
  [ "$(cat "$HOOKS" 2>/dev/null)" = "$wanted" ] || unhook_network || return 1
  mkdir -p "$SITE_STATE/addresses" "$OWN_PLUGINS" &&
    keep_file "$HOOKS" 644 "$wanted" &&
    keep_file "$OWN_PLUGINS/host-local" 755 "$(print_host_local)" &&
    keep_file "$wrapper" 755 "$(print_wrapper)" &&
    echo '{"cniVersion":"0.3.1"}' | CNI_COMMAND=VERSION CNI_PATH=$folder "$wrapper" >/dev/null 2>&1 &&
    keep_file "$copy" 644 "$(sed -E "s/(\"type\"[[:space:]]*:[[:space:]]*\")$type\"/\\1yurtctl-$type\"/" "$config_file")" &&
    copied_types=$(plugin_types "$copy") &&
    TASKS=$(runtime_setting state 1)/io.containerd.runtime.v2.task/k8s.io
}

# keep_file PATH MODE TEXT: writes only on a difference, to spare the flash memory of a small board.
keep_file() {
  [ "$(stat -c %a "$1" 2>/dev/null && cat "$1")" = "$(printf '%s\n' "$2" "$3")" ] || printf '%s\n' "$3" | write_file "$1" "$2"
}

print_wrapper() {
  printf '%s\n' '#!/bin/sh' '# Written by yurtctl.'
  [ "$type" != flannel ] || grep -q subnetFile "$config_file" || print_wait_for_flannel
  echo "CNI_PATH=$OWN_PLUGINS:\$CNI_PATH exec '$plugin'"
}

# At a boot flanneld is a moment behind the pods, and the kubelet tries one that failed again only after 10 to 15 s.
print_wait_for_flannel() {
  cat <<'END'
[ "$CNI_COMMAND" != ADD ] || [ -e /run/flannel/subnet.env ] ||
  timeout 15 sh -c 'until [ -e /run/flannel/subnet.env ]; do sleep 0.1; done'
END
}

# Whatever goes wrong in our part, the real host-local gets the request, with nothing of ours left allocated. Our part
# gets half of the kubelet's four minutes: at a slow host's boot, a pod is better late than at an address that nobody calls.
print_host_local() {
  cat <<END
#!/bin/sh
# Written by yurtctl.
CNI_PATH=\${CNI_PATH#"$OWN_PLUGINS:"}
config=\$(cat)
if [ "\$CNI_COMMAND" = ADD ]; then
  answer=\$(printf %s "\$config" | timeout -s KILL 120 sh '$HERE/site.sh' address 2>/dev/null) &&
    case \$answer in '{'*'}') printf %s "\$answer" && exit ;; esac
  printf %s "\$config" | CNI_COMMAND=DEL PATH=\$CNI_PATH host-local >/dev/null 2>&1
fi
printf %s "\$config" | PATH=\$CNI_PATH host-local
END
}
