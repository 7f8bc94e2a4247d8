# shellcheck shell=sh
# Checks for what would break a converted host during an outage. POD_IMAGES has the full names of its pods' images.

OFFLINE_CHECKS="check_site check_hub_rules check_unsupported_features check_streaming_watch check_pod_images check_image_disk check_clock_battery check_dhcp"
CLOSE_TO_COLLECTION_PERCENT=5

check_site() {
  [ ! -e "$PROGRAMS/$(current)/site/unit" ] || site_runs "$(current)" ||
    fail SiteServiceDown "yurtctl-site.service is stopped or disabled, so Services, names and addresses would not last offline"
}

check_hub_rules() {
  ! has_hub_rules || nft list chain ip "$HUB_TABLE" output >/dev/null 2>&1 ||
    fail HubRulesMissing "the nftables table $HUB_TABLE is gone, so after a reboot kube-proxy could not reach the API"
}

check_unsupported_features() {
  [ ! -s "$UNSUPPORTED_FEATURES" ] || fail SiteGap "$(sed 's/^\([^ ]*\)/--\1 does nothing here:/; $!s/$/;/' "$UNSUPPORTED_FEATURES")"
}

# A flag wins over the configuration file, and that over the default.
check_streaming_watch() {
  ! { has_agent "$(current)" && grep -qs 'FEATURES=[a-z,-]*offline-start' "$SITE_UNIT"; } || return 0
  pid=$(kubelet_pid) || return 0
  gate=$(tr '\0' '\n' <"/proc/$pid/cmdline" | grep -oE 'WatchListClient=[a-z]+' | tail -n 1)
  [ -n "$gate" ] || gate=$(kubelet_setting WatchListClient)
  [ -n "$gate" ] || gate=$("/proc/$pid/exe" --help 2>&1 | sed -n 's/.*WatchListClient=true|false.*default=\([a-z]*\).*/\1/p')
  [ "${gate#*=}" != true ] || fail StreamingWatch "the kubelet has WatchListClient on, so it would start no pod after an offline reboot"
}

check_pod_images() {
  [ -n "${POD_IMAGES:-}" ] || return 0
  present=$(ctr --namespace k8s.io images list --quiet 2>/dev/null | grep .) ||
    fail ImagesUnknown "the images of this host can be listed only through containerd's ctr"
  missing=$(printf '%s\n' "$POD_IMAGES" | grep -vxF "$present" | xargs)
  [ -z "$missing" ] || fail ImageMissing "pods here could not start offline, as the host lacks $missing"
}

check_image_disk() {
  threshold=$(flag_of "$(kubelet_pid)" image-gc-high-threshold | grep . || kubelet_setting imageGCHighThresholdPercent)
  images=$(containerd config dump 2>/dev/null | sed -n "s/^root *= *[\"']\(.*\)[\"']/\1/p")
  [ "${threshold:=85}" -lt 100 ] && [ -d "${images:=/var/lib/containers}" ] || return 0
  used=$(df -Pk "$images" | awk 'NR == 2 { print 100 - int($4 * 100 / $2) }')
  [ "$used" -lt $((threshold - CLOSE_TO_COLLECTION_PERCENT)) ] ||
    fail ImagesAtRisk "$images is $used% full, and from $threshold% the kubelet deletes the images of pods that are not running"
}

# Offline, the agent gives a host its last address back, but not under NetworkManager, which would stop asking DHCP.
check_dhcp() {
  link=$(ip -o -4 route show default 2>/dev/null | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
  [ -d /run/NetworkManager/devices ] && ip -o -4 address show dev "$link" 2>/dev/null | grep -qw dynamic || return 0
  fail AddressNeedsDhcp "NetworkManager gets the address of $link by DHCP, so no pod has a network after a boot without the router"
}

check_clock_battery() {
  [ -e /dev/rtc0 ] ||
    fail NoClockBattery "this host has no hardware clock, so after a power cut its pods may find their certificates not yet valid"
}
