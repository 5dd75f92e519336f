# Paths and helpers for the scripts in utils/ and .ci/. Source it; it changes nothing.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
aarch64_toolchain=$root/utils/cmake/aarch64-linux-gnu.cmake
python=$build/venv/bin/python
cache=${QOPT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/qopt}

export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local log status=0
  log=$(mktemp)
  "$@" >"$log" 2>&1 || status=$?
  ((status == 0)) || tail -n 60 "$log" >&2
  rm -f "$log"
  return "$status"
}

# A short digest of the given files, to tell whether a step is up to date.
digest() { cat "$@" | sha256sum | cut -c1-16; }
