# shellcheck shell=sh
# Requests straight to the API server, as this node. They never pass through the hub, which can answer by itself.

# A connection takes two round trips, and a kubelet still works with round trips of 5 s.
CONNECT_SECONDS=15

kubeconfig_field() {
  sed -n "s/^[- ]*$1: *//p" "$KUBELET_KUBECONFIG" | tr -d "\"'\r" | head -n 1
}

# credential FIELD: prints the path of a file that holds this field of the kubelet's kubeconfig.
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
  # While the kubelet is down, its last known proxy settings still apply.
  if proxy_settings=$(kubelet_proxy_settings) && { [ -n "$proxy_settings" ] || { [ -n "${KUBELET_PROXY:-}" ] && kubelet_pid >/dev/null; }; }; then
    KUBELET_PROXY=$(proxy_variable HTTPS_PROXY https_proxy)
    KUBELET_NO_PROXY=$(proxy_variable NO_PROXY no_proxy)
  fi
  KUBELET_SERVER=$(kubeconfig_field server)
  API_SERVER=$KUBELET_SERVER
  [ -n "$KUBELET_SERVER" ] &&
    CA_FILE=$(credential certificate-authority) &&
    CERT_FILE=$(credential client-certificate) &&
    KEY_FILE=$(credential client-key)
}

# proxy_variable NAME name: for Go the upper case wins, and for curl the lower.
proxy_variable() {
  for variable; do
    printf '%s\n' "$proxy_settings" | sed -n "s/^$variable=//p" | grep . && return
  done
}

# Makes curl use the kubelet's proxy for API_SERVER, until the next call. Unlike an argument, the environment hides the
# proxy's password.
choose_proxy() {
  unset HTTPS_PROXY https_proxy ALL_PROXY all_proxy NO_PROXY no_proxy
  if [ -n "${KUBELET_PROXY:-}" ] && ! is_exempt_from_proxy "$API_SERVER" "$KUBELET_NO_PROXY"; then
    https_proxy=$(proxy_for_curl "$KUBELET_PROXY")
    export https_proxy
  fi
}

# Go's default proxy port is 80 where curl's is 1080, and Go lets a socks5 proxy resolve names.
proxy_for_curl() {
  printf '%s\n' "$1" | sed -E '\#://#!s#^#http://#; s#/$##; s#^socks5:#socks5h:#; /^http:/{/:[0-9]+$/!s/$/:80/;}'
}

# is_exempt_from_proxy URL NO_PROXY: by Go's rules. curl has no *.domain and no ports, and CIDRs only from 7.86.
is_exempt_from_proxy() {
  URL=$1 RULES="127.0.0.0/8,::1,$2" awk '
    function binary(number, width, digits) {
      for (digits = ""; width-- > 0; number = int(number / 2)) digits = (number % 2) digits
      return digits
    }
    function groups(text, parts, count, i, digits) {
      count = split(text, parts, ":")
      for (i = 1; i <= count; i++) text = (i > 1 ? text : "") substr("0000" parts[i], length(parts[i]) + 1)
      for (i = 1; i <= length(text); i++) digits = digits binary(index("123456789abcdef", substr(text, i, 1)), 4)
      return digits ""
    }
    # Returns an address as a string of 32 or 128 bits, or an empty string for a host name.
    function bits(text, parts, head, tail) {
      if (text ~ /^[0-9]+\.[0-9]+\.[0-9]+\.[0-9]+$/) {
        split(text, parts, ".")
        return binary(parts[1], 8) binary(parts[2], 8) binary(parts[3], 8) binary(parts[4], 8)
      }
      if (text !~ /^[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*$/) return ""
      split(text, parts, "::")
      head = groups(parts[1]); tail = groups(parts[2])
      return head binary(0, 128 - length(head tail)) tail
    }
    function port_of(text) { return text ~ /^(\[.*\]|[^:]*):[0-9]+$/ && match(text, /[0-9]+$/) ? substr(text, RSTART) : "" }
    function host_of(text) {
      if (port_of(text) != "") sub(/:[0-9]+$/, "", text)
      gsub(/\[|\]/, "", text)
      return text
    }
    function exempts(rule, parts, name) {
      if (rule == "*") return 1
      if (split(rule, parts, "/") == 2) {
        return address != "" && parts[2] ~ /^[0-9]+$/ && parts[2] + 0 <= length(address) &&
          length(bits(parts[1])) == length(address) && substr(bits(parts[1]), 1, parts[2]) == substr(address, 1, parts[2])
      }
      name = host_of(rule)
      if (name == "" || (port_of(rule) != "" && port_of(rule) != port)) return 0
      if (address != "") return bits(name) == address
      sub(/^\*\./, ".", name)
      if (name == host) return 1
      if (name !~ /^\./) name = "." name
      return length(host) > length(name) && substr(host, length(host) - length(name) + 1) == name
    }
    BEGIN {
      split(tolower(ENVIRON["URL"]), url, "/")
      host = host_of(url[3]); port = port_of(url[3]); address = bits(host)
      if (port == "") port = "443"
      list = tolower(ENVIRON["RULES"])
      gsub(/[ \t]*,[ \t]*/, ",", list); sub(/[ \t]+$/, "", list)
      for (i = split(list, rules, ","); i > 0; i--) if (exempts(rules[i])) exit 0
      exit host != "localhost"
    }'
}

# api PATH [CURL-OPTION...]
api() {
  api_path=$1
  shift
  choose_proxy
  curl -q --silent --show-error --fail --globoff --user-agent yurtctl-servant \
    --connect-timeout "$CONNECT_SECONDS" --max-time $((CONNECT_SECONDS * 2)) \
    --cacert "$CA_FILE" --cert "$CERT_FILE" --key "$KEY_FILE" "$@" "${API_SERVER%/}$api_path" 2>"$SCRATCH/api-error"
}

last_api_error() {
  head -n 1 "$SCRATCH/api-error"
}

# annotate PATH KEY [VALUE]: the value must be escaped for JSON already. Without one, the key is removed.
annotate() {
  if [ $# -gt 2 ]; then json=\"$3\"; else json=null; fi
  api "$1" --output /dev/null --request PATCH --header 'Content-Type: application/merge-patch+json' \
    --data "{\"metadata\":{\"annotations\":{\"$2\":$json}}}"
}

can_read_own_node() {
  api "/api/v1/nodes/$NODE_NAME" --output /dev/null --dump-header "$SCRATCH/api-headers"
}

# Prints the time from the Date header of the last answer to can_read_own_node. The host's clock may be years off.
server_time() {
  stamp=$(sed -n 's/^[Dd]ate: *//p' "$SCRATCH/api-headers" | tr -d '\r' | tail -n 1)
  [ -n "$stamp" ] && date -u -d "$stamp" +%s 2>/dev/null
}

# Prints yurtctl's record from the Node, still escaped for JSON. Fails only if the Node cannot be read.
node_record() {
  node=$(api "/api/v1/nodes/$NODE_NAME") &&
    printf '%s\n' "$node" | sed -nE 's#.*"yurtctl\.openyurt\.io/state":"(([^"\\]|\\.)*)".*#\1#p'
}
