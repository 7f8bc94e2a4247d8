# shellcheck shell=sh
# What site.sh puts on the host. The servant reads and removes it too.

SITE_STATE=$STATE/site
# One line for each feature that this host cannot have: its name, and why.
SITE_GAPS=/run/yurtctl-site/gaps
OWN_PLUGINS=$PROGRAMS/cni
NAMES_TABLE=yurtctl
# kube-proxy's rules have -100, and the first translation of a connection stands.
BEFORE_KUBE_PROXY=-110
BOOT_IS_OVER=$SCRATCH/site-started

# Two lines: the paths of the configuration and the plugin in the runtime's folders, listed before they are written.
HOOKS=$SITE_STATE/hooks

# why_no_rules RULES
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

end_boot() {
  (umask 077 && mkdir -p "$BOOT_IS_OVER")
}

# The runtime reads its configuration a moment after a change, and until then calls the plugin that it named.
unhook_network() {
  [ -s "$HOOKS" ] || return 0
  hooked_config=$(head -n 1 "$HOOKS") hooked_plugin=$(tail -n 1 "$HOOKS")
  remove_hook "$hooked_config" && sleep 1 || return 1
  # Multus copies the first file into its own. The wrapper by itself only runs the real plugin, so it can stay for that.
  grep -qs "\"${hooked_plugin##*/}\"" "${hooked_config%/*}"/* || remove_hook "$hooked_plugin" || return 1
  rm -rf "$OWN_PLUGINS" "$HOOKS"
}

remove_hook() {
  [ ! -d "${1%/*}" ] || { rm -f "$1" "${1%/*}/.yurtctl-draft" && sync "${1%/*}"; }
}
