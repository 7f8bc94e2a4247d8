# shellcheck shell=sh
# Picks the journal lines that show why a change failed. They go in the pod's status, which has room for 4 KiB in all.

# print_evidence REASON
print_evidence() {
  case $1 in
  HubNotReady) errors_of yurthub 8 ;;
  SiteServiceFailed) errors_of yurtctl-site 8 ;;
  KubeletNotSwitched) errors_of kubelet 8 ;;
  *) errors_of yurthub 4 && errors_of kubelet 4 ;;
  esac 2>/dev/null | without_secrets | cut -c1-290
}

# errors_of UNIT MOST: prints each distinct error since the change began, or the unit's last line if it logged none.
errors_of() {
  journalctl --quiet --boot --since "@$BEGAN_AT" --lines 3000 --output cat --unit "$1.service" |
    awk -v unit="$1" -v most="$2" '
      function add(line, kind) {
        kind = line
        gsub(/[0-9 ]+/, "", kind)
        if (!(kind in seen)) shown[++count] = line
        seen[kind]
      }
      /\.service: (Main process exited|Control process exited|Failed at|Failed to|Start request)/ {
        if (!errors && last != "") add(last)
        add($0)
      }
      /^([EF][0-9][0-9][0-9][0-9] |[Ee]rror|panic|fatal)/ { errors++; add($0) }
      NF && !/\.service/ { last = $0 }
      END {
        if (!count && last != "") add(last)
        for (i = count > most ? count - most + 1 : 1; i <= count; i++) print "journal=" unit ": " shown[i]
      }'
}

# Redacts secrets, as more people can read a pod than a journal. A value's end is unknown, so the rest of its line goes.
without_secrets() {
  named='passw(or)?d|passphrase|secret|token|key|credentials?|authorization|cookie'
  sed -E 's/eyJ[A-Za-z0-9_.-]{20,}/[hidden]/g; s/\b([a-z0-9]{6})\.[a-z0-9]{16}\b/\1.[hidden]/g; s#://[^ ]*@#://[hidden]@#g
    s/(bearer |(passw(or)?d|authorization|cookie|[_-]('"$named"')):|('"$named"')(=|\\?":)|--[a-z-]*('"$named"') ).*/\1[hidden]/I'
}
