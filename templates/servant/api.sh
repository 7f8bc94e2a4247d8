# shellcheck shell=sh
# Requests straight to the API server, as this node. They never pass through the hub, which can answer by itself.

kubeconfig_field() {
  sed -n "s/^[- ]*$1: *//p" "$KUBELET_KUBECONFIG" | tr -d "\"'\r" | head -n 1
}

# credential FIELD: prints the path of a file that holds it.
credential() {
  data=$(kubeconfig_field "$1-data")
  if [ -n "$data" ]; then
    printf %s "$data" | base64 -d | write_file "$SCRATCH/$1" 600 && echo "$SCRATCH/$1"
    return
  fi
  path=$(kubeconfig_field "$1")
  case $path in
  /*) ;;
  *) path=$(dirname "$KUBELET_KUBECONFIG")/$path ;;
  esac
  [ -f "$path" ] && echo "$path"
}

load_credentials() {
  KUBELET_KUBECONFIG=$(original_kubeconfig) && [ -r "$KUBELET_KUBECONFIG" ] || return 1
  (umask 077 && mkdir -p "$SCRATCH") || return 1
  while IFS= read -r setting; do
    [ -z "$setting" ] || export "${setting?}"
  done <<END
$(kubelet_proxy_settings)
END
  KUBELET_SERVER=$(kubeconfig_field server)
  API_SERVER=$KUBELET_SERVER
  [ -n "$KUBELET_SERVER" ] &&
    CA_FILE=$(credential certificate-authority) &&
    CERT_FILE=$(credential client-certificate) &&
    KEY_FILE=$(credential client-key)
}

# api PATH [CURL-OPTION...]
api() {
  api_path=$1
  shift
  curl -q --silent --show-error --fail --globoff --connect-timeout 5 --max-time 10 --user-agent yurtctl-servant \
    --cacert "$CA_FILE" --cert "$CERT_FILE" --key "$KEY_FILE" "$@" "${API_SERVER%/}$api_path" 2>"$SCRATCH/api-error"
}

last_api_error() {
  head -n 1 "$SCRATCH/api-error"
}

# annotate PATH KEY VALUE: the value must be escaped for JSON already.
annotate() {
  api "$1" --output /dev/null --request PATCH --header 'Content-Type: application/merge-patch+json' \
    --data "{\"metadata\":{\"annotations\":{\"$2\":\"$3\"}}}"
}

can_read_own_node() {
  api "/api/v1/nodes/$NODE_NAME" --output /dev/null --dump-header "$SCRATCH/api-headers"
}

# By the Date of the last answer to can_read_own_node. This host's own clock may be years off.
server_time() {
  stamp=$(sed -n 's/^[Dd]ate: *//p' "$SCRATCH/api-headers" | tr -d '\r' | tail -n 1)
  [ -n "$stamp" ] && date -u -d "$stamp" +%s 2>/dev/null
}

# Prints yurtctl's record from the Node, still escaped for JSON. Fails only if the Node cannot be read.
node_record() {
  node=$(api "/api/v1/nodes/$NODE_NAME") &&
    printf '%s\n' "$node" | sed -nE 's#.*"yurtctl\.openyurt\.io/state":"(([^"\\]|\\.)*)".*#\1#p'
}
