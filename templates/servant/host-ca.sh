# shellcheck shell=sh
# With --private-hub a host signs its hub's certificate itself, so no node has one that another would take for the API
# server's. The agent adds the host's CA to those that the host's own pods trust.

# The host's CA certificate and key. The CA outlasts generations, since a pod reads its trusted CAs only once.
HOST_CA=$STATE/host-ca.pem
CERTIFIED_AT=$STATE/certified-at

# has_host_ca GENERATION
has_host_ca() {
  [ -e "$PROGRAMS/$1/site/serving.pem" ]
}

lacks_host_ca() {
  is_site_feature private-hub && [ ! -s "$HOST_CA" ]
}

# certify FILE [ARGUMENT...]: the key goes through the shell alone, so it is in no process's arguments.
certify() {
  certified=$1
  shift
  pair=$(sh "${site:?}/nodejs/node" "$site/certify.mjs" "$@" 2>"$SCRATCH/certify-error") ||
    fail AgentCannotRun "the Node.js of the image cannot make a certificate: $(grep . "$SCRATCH/certify-error" | head -n 1)"
  write_file "$certified" 600 <<END || fail HostChangeFailed "cannot write $certified"
$pair
END
}

certify_generation() {
  is_site_feature private-hub || return 0
  ! lacks_host_ca || certify "$HOST_CA"
  certify "$site/serving.pem" "$HOST_CA" "$NODE_NAME" "$API_SERVICE_ADDRESS" 127.0.0.1 \
    "$(hub_flag dummy-if-ip 169.254.2.1)" "$(hub_flag node-ip 127.0.0.1)"
}

# The certificate that is set aside comes back if the change is undone.
swap_serving_certificate() {
  has_host_ca "$GENERATION" || has_host_ca "$(current)" || return 0
  set_aside "$HUB_SERVING_PEM"
  install_serving_certificate "$GENERATION" || fail HostChangeFailed "cannot write to $HUB_DATA"
}

# The hub empties its folder if its kubeconfig names another server. Emptying it first keeps the new certificate safe.
install_serving_certificate() {
  has_host_ca "$1" || return 0
  known_server=$(sed -n 's#^ *server: https://\([^/]*\).*#\1#p' "$HUB_OWN_KUBECONFIG" 2>/dev/null)
  [ -z "$known_server" ] || grep -o '"--server-addr=[^"]*' "$PROGRAMS/$1/unit" | tr ',' '\n' | cut -d / -f 3 | grep -qxF "$known_server" ||
    { systemctl stop yurthub.service && rm -rf "$HUB_DATA/root"; }
  (umask 077 && mkdir -p "${HUB_SERVING_PEM%/*}") && write_file "$HUB_SERVING_PEM" 600 <"$PROGRAMS/$1/site/serving.pem"
}

# Records since when pods get the host's CA, just before a change is confirmed. During a bypass they did not get it.
note_certification() {
  has_host_ca "$GENERATION" || return 0
  { has_host_ca "$(current)" && ! is_hub_bypassed; } || echo "${switched:?}" | write_file "$CERTIFIED_AT" 644
}

# A serving certificate from the cluster's CA would stay valid for the API server's name until it expires.
remove_unused_certificates() {
  if has_host_ca "$(current)"; then rm -f "${HUB_SERVING_PEM%current.pem}"[0-9]*.pem; else rm -f "$HOST_CA" "$CERTIFIED_AT"; fi
}

print_certification() {
  ! has_host_ca "$(current)" || echo "certifiedAt=$(cat "$CERTIFIED_AT")"
}
