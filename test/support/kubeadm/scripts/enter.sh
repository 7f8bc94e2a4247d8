#!/bin/bash
# enter.sh DIR COMMAND...: runs a program of this machine on the cluster's network. It ends with the cluster.
set -euo pipefail
dir=$1
shift

# The working directory tells the sandbox from a later process with the same number.
if ! { read -r pid <"$dir/sandbox.pid" && [ "/proc/$pid/cwd" -ef "$dir" ]; } 2>/dev/null; then
  echo "the cluster has stopped" >&2
  exit 125
fi
# No proxy can be reached from in there.
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
exec nsenter --target "$pid" --net --mount --pid -- env --chdir="$PWD" "$@"
