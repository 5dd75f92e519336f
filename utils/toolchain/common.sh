# Paths and helpers for the scripts in utils/ and .ci/. Source it; it changes nothing.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
aarch64_toolchain=$root/utils/cmake/aarch64-linux-gnu.cmake
python=$build/venv/bin/python
cache=${QOPT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/qopt}

# Those of Debian 12. Elsewhere, `find_toolchain` replaces them.
c_compiler=clang-22 cxx_compiler=clang++-22 linker=lld
mlir_dir=/usr/lib/llvm-22/lib/cmake/mlir
system_python=/usr/bin/python3

export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Such as "debian bookworm".
# shellcheck disable=SC1091
name_system() { (source /etc/os-release && echo "$ID ${VERSION_CODENAME-}") 2>/dev/null || true; }

is_debian_12() { [[ "$(name_system) $(uname -m)" == "debian bookworm x86_64" ]]; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local log status=0
  log=$(mktemp)
  "$@" >"$log" 2>&1 || status=$?
  ((status == 0)) || tail -n 60 "$log" >&2
  rm -f "$log"
  return "$status"
}

# Runs a command whose compilers get their memory in huge pages, which saves a twelfth of their time.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

# A short digest of the given files, to tell whether a step is up to date.
digest() { cat "$@" | sha256sum | cut -c1-16; }
