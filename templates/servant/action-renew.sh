# shellcheck shell=sh
# The renew action: renews the hub's certificates. The hub and the kubelet each request one if they start with none.

act() {
  begin_job
  { [ "$(current)" != direct ] && kubelet_is_on_hub; } || fail NotOnHub "this host's kubelet is not behind a hub"
  check_api
  ! hub_borrows_identity || check_rotation
  prepare_host
  arm "$(current)"
  HOST_UNCHANGED=no
  { has_host_ca "$(current)" && hub_borrows_identity; } || renew_for_hub
  if hub_borrows_identity; then renew_for_kubelet; else switch_kubelet "$(current)"; fi
  keep_or_restore_certificates
  annotate_certificate_expiry
  succeed renewed "certificates=$(print_certificate_ends)"
}

check_rotation() {
  tr '\0' '\n' <"/proc/$(kubelet_pid)/cmdline" | grep -qxE -e '--rotate-certificates(=true)?' ||
    [ "$(kubelet_setting rotateCertificates)" = true ] ||
    fail RotationOff "the kubelet does not have rotateCertificates on, so it would ask for no new certificate"
}

renew_for_hub() {
  log "renewing the hub's certificates"
  if ! hub_borrows_identity; then
    lend_identity || fail HostChangeFailed "cannot write to $STATE"
    set_aside "$HUB_CLIENT_PEM"
  fi
  has_host_ca "$(current)" || set_aside "$HUB_SERVING_PEM"
  restart_unit yurthub.service || fail HostChangeFailed "systemd could not start the hub"
  wait_for_hub $((TIMEOUT * 4 / 10)) || fail NotRenewed "$(why_hub_is_not_ready)"
  forget_token
  make_durable "$HUB_SERVING_PEM"
  hub_borrows_identity || make_durable "$HUB_CLIENT_PEM"
}

# Neither the hub nor the kubelet syncs its new certificate to disk, and the old one is about to be deleted.
make_durable() {
  { end_of "$1" >/dev/null && sync "$1" "${1%/*}"; } || fail HostChangeFailed "cannot save $1"
}

# The kubelet sends its request through the hub, which keeps the old certificate in memory until it expires.
renew_for_kubelet() {
  set_aside "$KUBELET_PEM"
  [ "$CERT_FILE" != "$KUBELET_PEM" ] || CERT_FILE=$KUBELET_PEM$ASIDE
  [ "$KEY_FILE" != "$KUBELET_PEM" ] || KEY_FILE=$KUBELET_PEM$ASIDE
  switch_kubelet "$(current)" await_kubelet_certificate
}

await_kubelet_certificate() {
  until_confirm_by test -e "$KUBELET_PEM" || fail NotRenewed "the kubelet's request for a certificate was not granted"
  CERT_FILE=$KUBELET_PEM KEY_FILE=$KUBELET_PEM
  until_confirm_by can_read_own_node || fail NotRenewed "the API server refuses the new certificate: $(last_api_error)"
  make_durable "$KUBELET_PEM"
}
