# Installs the Debian 12 packages that qopt is built and checked with.
# shellcheck shell=bash

debian_packages=(
  binutils ca-certificates ccache clang-22 clang-format-22 clang-tidy-22 cmake
  debian-archive-keyring flatbuffers-compiler g++ git libflatbuffers-dev
  libfp16-dev libfxdiv-dev libfyaml-dev libgtest-dev libmlir-22-dev libonig-dev
  libxxhash-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build pkgconf
  python3-dev python3-venv rapidjson-dev shellcheck xz-utils
)

# Its arguments are further packages.
install_debian_packages() {
  if ! command -v dpkg-query >/dev/null || [[ $(uname -m) != x86_64 ]]; then
    die "utils/setup needs Debian 12 on x86-64. Elsewhere, install MLIR 22 and" \
      "XNNPACK and run cmake, as docs/building.md describes."
  fi

  local package missing=()
  for package in "${debian_packages[@]}" "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local remedy="apt-get install --no-install-recommends ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
  if ((EUID != 0)); then
    sudo -v 2>/dev/null || die "packages are missing. As root, run: $remedy"
    apt=(sudo "${apt[@]}")
  fi

  say "Installing ${missing[*]}"
  # A source that has nothing to do with qopt may be down; the install decides.
  quietly "${apt[@]}" update || say "apt-get update failed; using the lists at hand"
  quietly "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" ||
    die "this failed: $remedy. LLVM 22 comes from Debian 12's security suite."
}
