# shellcheck shell=sh
# Whether this host's hub is to be private. site-hub.sh has what that takes once it runs.

API_SERVICE=
HUB_PORT=
HUB_GAP=
# Without these three filters, each pod keeps the API server's own address.
PRIVATE_HUB_ARGS="--enable-dummy-if=false
--disabled-resource-filters=masterservice,forwardkubesvctraffic,serviceenvupdater"

is_site_feature() {
  case ,${SITE_FEATURES:-}, in *,"$1",*) ;; *) return 1 ;; esac
}

has_private_hub() {
  grep -qs 'API_SERVICE=[0-9]' "${SITE_UNIT:?}"
}

# Sets API_SERVICE and adds to HUB_ARGS, or sets HUB_GAP. Fails where the API server cannot be asked.
choose_hub_exposure() {
  is_site_feature private-hub && [ -z "$API_SERVICE$HUB_GAP" ] || return 0
  load_credentials && reach_api && service=$(api /api/v1/namespaces/default/services/kubernetes) || return 1
  API_SERVICE=$(printf %s "$service" | sed -n 's/.*"port":\([0-9]*\).*"clusterIP":"\([0-9.]*\)".*/\2:\1/p')
  HUB_PORT=$(hub_flag proxy-secure-port 10268)
  HUB_GAP=$(why_hub_stays_open)
  if [ -z "$HUB_GAP" ]; then HUB_ARGS=$(printf '%s\n' "$PRIVATE_HUB_ARGS" "$HUB_ARGS"); else API_SERVICE=; fi
}

why_hub_stays_open() {
  if [ -z "$API_SERVICE" ]; then
    echo "the Service default/kubernetes has no IPv4 address"
  elif printf '%s\n' "$HUB_ARGS" | grep -qxE -e '--enable[-_]dummy[-_]if(=[tT1].*)?' || [ "$(hub_flag node-ip 127.0.0.1)" != 127.0.0.1 ]; then
    echo "a --hub-arg gives the hub an address that pods can reach"
  elif ! command -v ip >/dev/null; then
    echo "this host has no ip; install iproute2"
  elif is_site_feature local-dns && ! { socket_proxy && command -v systemd-socket-activate && command -v nsenter; } >/dev/null; then
    echo "this host lacks systemd-socket-proxyd, systemd-socket-activate or nsenter"
  else
    why_no_rules "$(print_hub_rules)"
  fi
}

# The rules outlast a restart of the service, or kube-proxy could slip past the hub meanwhile.
print_private_hub_settings() {
  is_site_feature private-hub || return 0
  cat <<END
Environment=$(printf '%s\n' "API_SERVICE=$API_SERVICE" "HUB_PORT=$HUB_PORT" "HUB_GAP=$HUB_GAP" | quote_for_systemd)
END
}
