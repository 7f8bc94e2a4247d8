# shellcheck shell=sh
# What site.sh puts on the host. The servant reads and removes it too.

SITE_STATE=$STATE/site
# One line for each feature that this host cannot have: its name, and why.
SITE_GAPS=/run/yurtctl-site/gaps
OWN_PLUGINS=$PROGRAMS/cni
NAMES_TABLE=yurtctl

# The paths of the files in the runtime's folders, one to a line. Each is listed before it is written.
HOOKS=

# The runtime reads its configuration a moment after a change, and until then calls the plugin that it named.
unhook_network() {
  HOOKS=$(cat "$SITE_STATE/hooks" 2>/dev/null || printf %s "$HOOKS")
  [ -n "$HOOKS" ] || return 0
  remove_hooks '*/00-00-yurtctl.*' && sleep 1 && remove_hooks '*' && rm -rf "$OWN_PLUGINS" "$SITE_STATE/hooks" && HOOKS=
}

remove_hooks() {
  printf '%s\n' "$HOOKS" | while IFS= read -r hook; do
    # shellcheck disable=SC2254 # It is a pattern.
    case $hook in $1) [ ! -d "${hook%/*}" ] || { rm -f "$hook" "${hook%/*}/.yurtctl-draft" && sync "${hook%/*}"; } || exit 1 ;; esac
  done
}
