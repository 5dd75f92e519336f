# Builds XNNPACK as a static library, into the cache, for Debian's `$architecture`.
#
# Debian 12's XNNPACK is too old, so the sources come from Debian 13, through an
# apt state of their own: nothing is installed system-wide.
# shellcheck shell=bash disable=SC2154

xnnpack_checksums=$root/utils/toolchain/xnnpack.sha256
architecture=${architecture:-amd64}
xnnpack_prefix=$cache/xnnpack-$architecture-$(digest "${BASH_SOURCE[0]}" "$xnnpack_checksums")
downloads=$cache/downloads

downloads_are_intact() { (cd "$downloads" && sha256sum --check "$@" "$xnnpack_checksums"); }

# The mirror that this machine gets Debian's main suite from, if it runs Debian.
debian_mirror() {
  [[ $(name_system) =~ ^debian\ (.+) ]] || return 0
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: ${BASH_REMATCH[1]}" 'Component: main' | sed -n 1p
}

download_xnnpack() {
  mkdir -p "$downloads"
  downloads_are_intact --status 2>/dev/null && return

  say "Downloading XNNPACK from Debian 13"
  local state=$1/apt mirror kind
  mirror=$(debian_mirror)
  [[ $mirror ]] ||
    die "there is no mirror of Debian to take it from; set XNNPACK_ROOT, as docs/building.md says"
  mkdir -p "$state/lists/partial" "$state/cache"
  for kind in deb deb-src; do
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main"
  done >"$state/sources.list"
  local apt=(apt-get -o "Dir::Etc::SourceList=$state/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o "Dir::State::Lists=$state/lists"
    -o Dir::State::status=/dev/null -o "Dir::Cache=$state/cache"
    -o APT::Architectures::=amd64 -o APT::Architectures::=arm64)

  (cd "$downloads" && rm -f -- *.deb *.tar.xz &&
    quietly "${apt[@]}" update &&
    quietly "${apt[@]}" source --tar-only --download-only xnnpack pthreadpool &&
    quietly "${apt[@]}" download libcpuinfo{0,-dev}:{amd64,arm64}) ||
    die "cannot download xnnpack, pthreadpool and libcpuinfo from $mirror (trixie)"
  downloads_are_intact --quiet || die "the downloads do not match $xnnpack_checksums"
}

install_xnnpack() {
  [[ -e $xnnpack_prefix/complete ]] && return

  local work=$xnnpack_prefix.work name
  rm -rf "$work" "$xnnpack_prefix"
  mkdir -p "$work" "$xnnpack_prefix"/{include,lib}
  download_xnnpack "$work"

  say "Building XNNPACK (a few minutes, once)"
  mkdir "$work"/{xnnpack,pthreadpool}
  tar -xf "$downloads"/xnnpack_*.tar.xz -C "$work/xnnpack"
  # Its kernels read the parameters of up to 16 rows, whatever the input has.
  sed -i '/^#define XNN_EXTRA_QUANTIZATION_PARAMS /s/10$/15/' "$work/xnnpack/include/xnnpack.h"
  # The runtime defines pthreadpool's functions, so only its header is needed.
  tar -xf "$downloads"/pthreadpool_*.tar.xz -C "$work/pthreadpool" --strip-components=1
  touch "$work/libpthreadpool.a"
  for name in "$downloads"/libcpuinfo*_"$architecture".deb; do dpkg -x "$name" "$work/cpuinfo"; done
  cp -P "$work"/cpuinfo/usr/lib/*/libcpuinfo.so* "$xnnpack_prefix/lib"
  cp "$work"/{cpuinfo/usr,pthreadpool,xnnpack}/include/*.h "$xnnpack_prefix/include"

  local options=(-DCMAKE_C_COMPILER="$c_compiler" -DCMAKE_CXX_COMPILER="$cxx_compiler")
  [[ $architecture == arm64 ]] && options=(--toolchain "$aarch64_toolchain")
  quietly cmake -S "$work/xnnpack" -B "$work/xnnpack/build" -G Ninja "${options[@]}" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DXNNPACK_LIBRARY_TYPE=static -DXNNPACK_USE_SYSTEM_LIBS=ON \
    -DXNNPACK_BUILD_TESTS=OFF -DXNNPACK_BUILD_BENCHMARKS=OFF \
    -DXNNPACK_BUILD_ALL_MICROKERNELS=OFF -DXNNPACK_ENABLE_KLEIDIAI=OFF \
    -DCPUINFO_SOURCE_DIR="$xnnpack_prefix" -DPTHREADPOOL_SOURCE_DIR="$xnnpack_prefix" \
    -DPTHREADPOOL_LIBRARY="$work/libpthreadpool.a" -DCMAKE_PREFIX_PATH="$xnnpack_prefix" \
    -DCMAKE_C_FLAGS="-Wno-incompatible-pointer-types '-I$xnnpack_prefix/include'" \
    -DCMAKE_CXX_FLAGS="'-I$xnnpack_prefix/include'"
  quietly cmake --build "$work/xnnpack/build" --target XNNPACK microkernels-prod
  cp "$work"/xnnpack/build/lib{XNNPACK,microkernels-prod}.a "$xnnpack_prefix/lib"

  rm -rf "$work"
  touch "$xnnpack_prefix/complete"
}
