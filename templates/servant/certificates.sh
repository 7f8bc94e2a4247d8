# shellcheck shell=sh
# Reports, backs up and restores the hub's client and serving certificates. The hub needs both, and they cannot be
# renewed offline, so their expiry limits how long an outage can last.

KUBELET_PEM=/var/lib/kubelet/pki/kubelet-client-current.pem
HUB_CLIENT_PEM=$HUB_DATA/root/pki/yurthub-current.pem
HUB_SERVING_PEM=$HUB_DATA/root/pki/yurthub-server-current.pem
# Until a change is confirmed, each old certificate is kept under its own name plus this suffix.
ASIDE=.before-renewal
ENDS_TOLD=$SCRATCH/certificate-ends

hub_borrows_identity() {
  grep -qs -e --bootstrap-mode=kubeletcertificate "$HUB_UNIT"
}

# Prints a certificate's expiry without openssl, which a host may lack. The only dates in DER are the two of the
# validity period, as digits that end in Z.
end_of() {
  sed -n '/BEGIN CERTIFICATE/,$p' "$1" | sed '1d; /END CERTIFICATE/,$d' | base64 -d | tr -c '0-9Z' '\n' |
    grep -oE '^[0-9]{12}([0-9]{2})?Z' | sed -nE '2{s/^.{13}$/20&/; s/(....)(..)(..)(..)(..)/\1-\2-\3T\4:\5:/p;}' | grep .
} 2>/dev/null

print_certificate_ends() {
  if hub_borrows_identity; then client=kubelet-client pem=$KUBELET_PEM; else client=hub-client pem=$HUB_CLIENT_PEM; fi
  client_end=$(end_of "$pem") && serving_end=$(end_of "$HUB_SERVING_PEM") &&
    printf '{"format":1,"ends":{"%s":"%s","hub-serving":"%s"}}\n' "$client" "$client_end" "$serving_end"
}

# Annotates the Node with the expiry dates: once per change, and once per kubelet start, which may register a bare Node.
annotate_certificate_expiry() {
  ends=$(print_certificate_ends) && told="$(kubelet_pid) $ends" || return 0
  [ "$told" != "$(cat "$ENDS_TOLD" 2>/dev/null)" ] && load_credentials || return 0
  annotate "/api/v1/nodes/$NODE_NAME" yurtctl.openyurt.io/certificates "$(printf %s "$ends" | sed 's/"/\\"/g')" &&
    printf '%s\n' "$told" >"$ENDS_TOLD"
}

# A certificate that changed during the last report looks older than it, so the guard also rereads them every minute.
# shellcheck disable=SC3013 # dash and BusyBox have -nt.
are_ends_told() {
  [ "${now:?}" -lt "${next_ends_check:?}" ] && [ -e "$ENDS_TOLD" ] && read -r teller _ <"$ENDS_TOLD" && [ -d "/proc/$teller" ] || return 1
  for pem in "$KUBELET_PEM" "$HUB_CLIENT_PEM" "$HUB_SERVING_PEM"; do
    [ ! "$pem" -nt "$ENDS_TOLD" ] || return 1
  done
}

# The hub does not sync what it writes here, and offline it cannot replace a certificate that a power cut has emptied.
save_hub_certificates() {
  for saved in "$HUB_DATA"/root/pki/* "$HUB_DATA"/root/*; do
    [ ! -e "$saved" ] || sync "$saved" || return 1
  done
}

set_aside() {
  [ ! -e "$1" ] || rename "$1" "$1$ASIDE" || fail HostChangeFailed "cannot rename $1"
}

has_certificates_aside() {
  [ -e "$KUBELET_PEM$ASIDE" ] || [ -e "$HUB_CLIENT_PEM$ASIDE" ] || [ -e "$HUB_SERVING_PEM$ASIDE" ]
}

# Restores the old certificates during a rollback, or where no new one came, and otherwise deletes them.
# A rollback stops the kubelet or the hub here, and the caller starts it again.
keep_or_restore_certificates() {
  for owned in "kubelet:$KUBELET_PEM" "yurthub:$HUB_CLIENT_PEM" "yurthub:$HUB_SERVING_PEM"; do
    pem=${owned#*:}
    [ -e "$pem$ASIDE" ] || continue
    [ -e "$STATE/undoing" ] && systemctl stop "${owned%%:*}.service"
    if [ -e "$STATE/undoing" ] || [ ! -e "$pem" ]; then rename "$pem$ASIDE" "$pem"; else rm -f "$pem$ASIDE"; fi || return 1
  done
}

# A hub whose certificate has expired can request another only as the kubelet, whose certificate may still be valid.
lend_identity_if_due() {
  [ -e "$HUB_CLIENT_PEM" ] && grep -qs -e "--bootstrap-file=$BOOTSTRAP_FILE" "$HUB_UNIT" && client_end=$(end_of "$HUB_CLIENT_PEM") || return 0
  if [ "$(date -d "$client_end" +%s)" -gt "$(date +%s)" ]; then
    [ -e "$BOOTSTRAP_FILE" ] && take_lock 0 && forget_token
  elif [ ! -e "$BOOTSTRAP_FILE" ] && take_lock 0; then
    load_credentials && lend_identity
  fi
  release_lock
}
