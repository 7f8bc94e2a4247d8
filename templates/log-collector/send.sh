# shellcheck shell=sh
# Sends the logs that PARTS names to yurtctl, as this node, through an annotation of this pod. That needs no inbound
# connection, and no right that the node lacks. Many users can read a pod, so the archive is encrypted with PUBLIC_KEY.
set -u
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
LC_ALL=C
export PATH LC_ALL

# Scratch files go in the pod's own volume, which is deleted with the pod however this script ends.
SCRATCH=$CONTAINER/scratch/work
# One piece in base64, together with this script, fits the 256 KiB that a pod's annotations may have.
PIECE_BYTES=150000

# BOUNDARY is set when there are several parts. A part that fails then has its error in place of its content.
print_parts() {
  printf '%s\n' "$PARTS" | while read -r source words; do
    set -f
    # shellcheck disable=SC2086 # They are several words.
    set -- $words
    set +f
    if [ -n "$BOUNDARY" ]; then
      printf '\n%s\n' "$BOUNDARY"
      "print_$source" "$@" </dev/null 2>&1
    else
      "print_$source" "$@" </dev/null 2>"$SCRATCH/said" || echo "$source" >"$SCRATCH/unread"
    fi
  done
}

reason_unread() {
  if grep -q container "$SCRATCH/unread"; then echo NoSuchLog; else echo JournalUnreadable; fi
}

seal() {
  printf '%s\n' "$PUBLIC_KEY" >"$SCRATCH/public-key" && openssl rand -hex 32 >"$SCRATCH/password" &&
    openssl pkeyutl -encrypt -pubin -inkey "$SCRATCH/public-key" -pkeyopt rsa_padding_mode:oaep -in "$SCRATCH/password" &&
    openssl enc -aes-256-ctr -pbkdf2 -iter 1000 -md sha256 -pass "file:$SCRATCH/password"
} 2>"$SCRATCH/seal-error"

# Asks for the response as a Table with no object, so that the piece is not sent back over the uplink.
send_piece() {
  api "/api/v1/namespaces/kube-system/pods/$POD_NAME/status?includeObject=None" --output /dev/null --request PATCH \
    --header 'Content-Type: application/merge-patch+json' \
    --header 'Accept: application/json;as=Table;v=v1;g=meta.k8s.io,application/json' \
    --max-time 120 --data-binary "@$SCRATCH/patch"
}

send_in_pieces() {
  number=0 rest=more
  while [ "$rest" = more ]; do
    [ "$number" -lt "$MOST_PIECES" ] || fail TooLarge "it is over $((MOST_PIECES * PIECE_BYTES / 1000000)) MB when packed"
    dd bs="$PIECE_BYTES" count=1 iflag=fullblock of="$SCRATCH/piece" 2>/dev/null
    [ "$(wc -c <"$SCRATCH/piece")" -eq "$PIECE_BYTES" ] || rest=last
    [ ! -e "$SCRATCH/unsealed" ] || fail CannotSeal "openssl failed: $(head -n 1 "$SCRATCH/seal-error")"
    [ ! -e "$SCRATCH/unread" ] || fail "$(reason_unread)" "$(tail -n 1 "$SCRATCH/said")"
    {
      printf '{"metadata":{"annotations":{"yurtctl.openyurt.io/parcel":"%s %s ' "$number" "$rest"
      base64 <"$SCRATCH/piece" | tr -d '\n'
      printf '"}}}'
    } >"$SCRATCH/patch"
    send_piece || poll 30 send_piece || fail ApiUnreachable "this host lost the API server: $(last_api_error)"
    number=$((number + 1))
  done
}

check_tools
for tool in journalctl gzip openssl; do
  command -v "$tool" >/dev/null || fail MissingTool "this host has no $tool"
done
# Behind another tool's hub, the kubelet's own kubeconfig has no certificate.
load_credentials || { DIRECT_KUBECONFIG=/etc/kubernetes/kubelet.conf && check_credentials; }
[ -z "$SERVER_ADDR" ] || reach_api || API_SERVER=$KUBELET_SERVER
print_parts | gzip | { seal || : >"$SCRATCH/unsealed"; } | send_in_pieces
