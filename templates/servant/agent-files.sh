# shellcheck shell=sh
# The files, nftables tables and routes that the site agent adds to the host, and how the servant removes them without
# the agent's help. The names must match src/agent/paths.ts.

SITE_STATE=$STATE/site
# One line for each feature that this host does not support: its name, and why.
UNSUPPORTED_FEATURES=/run/yurtctl-site/gaps
# The agent's heartbeat: the uptime at which it last was serving and found the hub ready.
AGENT_HEARTBEAT=/run/yurtctl-site/pulse
AGENT_HEALTH=/run/yurtctl-site/health
OWN_PLUGINS=$PROGRAMS/cni
NAMES_TABLE=yurtctl
HUB_TABLE=yurtctl-hub
FENCE_TABLE=yurtctl-fence
# The protocol number that marks our routes. No routing daemon uses it.
ROUTE_PROTOCOL=149
# What the agent has seen in this boot, for its own next start.
AGENT_RUN_DIR=$SCRATCH/agent
BOOT_IS_OVER=$SCRATCH/site-started

# Two lines: the paths of our CNI configuration and plugin in the runtime's folders, listed before they are written.
HOOKS=$SITE_STATE/hooks

# why_no_rules RULES: prints why this host cannot load these nftables rules, or prints nothing if it can.
why_no_rules() {
  # An older kernel lets only one of nftables and iptables translate addresses, and kube-proxy may be using the other.
  if uname -r | awk -F . '{ exit !($1 < 4 || $1 == 4 && $2 + 0 < 18) }'; then
    echo "this host's kernel is older than 4.18"
  elif ! command -v nft >/dev/null; then
    echo "this host has no nft; install nftables"
  elif ! refusal=$(printf '%s\n' "$1" | nft --check -f - 2>&1); then
    echo "nft refuses the rules: $(printf '%s\n' "$refusal" | head -n 1)"
  fi
}

withdraw_from_hub() {
  nft delete table ip "$HUB_TABLE" 2>/dev/null
  ip route flush dev lo proto "$ROUTE_PROTOCOL" 2>/dev/null
  true
}

withdraw_fence() {
  nft delete table inet "$FENCE_TABLE" 2>/dev/null
  true
}

withdraw_names() {
  for family in ip ip6 inet; do nft delete table "$family" "$NAMES_TABLE" 2>/dev/null; done
  true
}

# Removes the agent's fallback routes and nameservers. A fallback address needs no removal, since it expires.
withdraw_fallbacks() {
  ip route flush proto "$ROUTE_PROTOCOL" metric 2147483647 2>/dev/null
  resolver=$(cat "$SITE_STATE/resolver" 2>/dev/null) && grep -qs '^# yurtctl: end$' "$resolver" || return 0
  theirs=$(sed '/^# yurtctl: the last nameservers/,/^# yurtctl: end$/d' "$resolver" && echo .)
  printf %s "${theirs%.}" >"$resolver" || true
}

release_images() {
  [ -e "$SITE_STATE/images.json" ] || return 0
  ctr --namespace k8s.io content list --quiet 'labels."containerd.io/gc.root"==yurtctl' 2>/dev/null | while read -r digest; do
    ctr --namespace k8s.io content label "$digest" containerd.io/gc.root= >/dev/null
  done
  rm -f "$SITE_STATE/images.json"
}

end_boot() {
  (umask 077 && mkdir -p "$BOOT_IS_OVER")
}

# The runtime rereads its CNI configuration a moment after a change, and until then still calls our plugin.
unhook_network() {
  [ -s "$HOOKS" ] || return 0
  hooked_config=$(head -n 1 "$HOOKS") hooked_plugin=$(tail -n 1 "$HOOKS")
  remove_hook "$hooked_config" && sleep 1 || return 1
  # Multus copies the first CNI configuration into its own. Our wrapper then stays: alone, it just runs the real plugin.
  grep -qs "\"${hooked_plugin##*/}\"" "${hooked_config%/*}"/* || remove_hook "$hooked_plugin" || return 1
  rm -rf "$OWN_PLUGINS" "$HOOKS"
}

remove_hook() {
  [ ! -d "${1%/*}" ] || { rm -f "$1" "${1%/*}/.yurtctl-draft" && sync "${1%/*}"; }
}
