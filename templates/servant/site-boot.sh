# shellcheck shell=sh
# What the site service does once in a boot.

LONGEST_REFUSAL_SECONDS=10

see_to_boot() {
  [ ! -e "$BOOT_IS_OVER" ] && end_boot || return 0
  # containerd does not sync these. With one torn it cannot end the old sandbox, and the pod never starts again.
  remove_torn '}$' "$CNI_RESULTS"/*
  hurry_hub
}

# remove_torn PATTERN FILE...: those in which no line matches, as when a power cut has left one empty or full of zeros.
remove_torn() {
  grep -Lsa "$@" | while read -r torn; do
    rm -f "$torn" && log "removed $torn, which a power cut had torn"
  done
}

# Before it serves, a hub that starts tries the API server four times. Where packets just vanish, each try takes its whole
# time limit, and no pod starts meanwhile. So once one try has met silence, the others are refused at once.
hurry_hub() {
  poll 5 unit_pid yurthub.service >/dev/null && hub=$pid || return 0
  url=$(flag_of "$hub" server-addr) patience=$(flag_of "$hub" heartbeat-timeout-seconds)
  endpoint=${url#https://}
  case $endpoint in *[!A-Za-z0-9.:-]* | *:*:*) return 0 ;; *:*) ;; *) endpoint=$endpoint:443 ;; esac
  curl -q --silent --noproxy '*' --head --output /dev/null --max-time "${patience:-2}" "$url"
  [ $? = 28 ] && ! hub_serves || return 0
  addresses=$(timeout 1 getent ahostsv4 "${endpoint%:*}" | cut -d ' ' -f 1 | sort -u)
  [ -n "$addresses" ] && print_refusal | nft -f - || return 0
  log "the API server is silent, so the hub starts from its cache"
  poll "$LONGEST_REFUSAL_SECONDS" hub_serves
  nft delete table inet "$NAMES_TABLE"
}

hub_serves() {
  curl -q --silent --noproxy '*' --output /dev/null --max-time 0.2 "$HUB_HEALTH_URL/v1/healthz"
}

# The kernel ends it by itself, whatever becomes of this script. Connections that are open go on.
print_refusal() {
  table="inet $NAMES_TABLE"
  echo "add table $table"
  echo "add set $table silent { type ipv4_addr; flags timeout; }"
  for address in $addresses; do echo "add element $table silent { $address timeout ${LONGEST_REFUSAL_SECONDS}s }"; done
  echo "add chain $table output { type filter hook output priority 0; }"
  echo "add rule $table output ip daddr @silent tcp dport ${endpoint##*:} tcp flags == syn reject with tcp reset"
}
