# Installs the Debian 12 packages that qopt is built and checked with.
# shellcheck shell=bash disable=SC2034

runtime_packages=(
  ca-certificates ccache clang-22 cmake debian-archive-keyring flatbuffers-compiler g++
  libflatbuffers-dev libfp16-dev libfxdiv-dev libxxhash-dev lld-22 llvm-22 ninja-build xz-utils
)
compiler_packages=(
  git libfyaml-dev libgtest-dev liblld-22-dev libmlir-22-dev libonig-dev libonnx-dev
  libprotobuf-dev llvm-22-dev llvm-22-tools mlir-22-tools pkgconf python3-dev python3-venv
  rapidjson-dev
)
linter_packages=(clang-format-22 clang-tidy-22 shellcheck)

# Its arguments are the packages besides those that the runtime needs.
install_debian_packages() {
  is_debian_12 ||
    die "this needs Debian 12 on x86-64. Elsewhere, build and test as docs/building.md describes."

  local package missing=()
  for package in "${runtime_packages[@]}" "$@"; do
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
