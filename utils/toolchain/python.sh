# Creates virtual environments from pinned, hashed requirements.
# shellcheck shell=bash disable=SC2154

# uv links packages out of its cache, so a new checkout gets PyTorch in seconds.
install_uv() {
  local pins=$root/utils/requirements/uv.txt
  cmp -s "$pins" "$cache/uv/pins" && return
  rm -rf "$cache/uv"
  "$system_python" -m venv "$cache/uv"
  quietly "$cache/uv/bin/pip" install --require-hashes -r "$pins" ||
    die "cannot install uv from PyPI"
  cp "$pins" "$cache/uv/pins"
}

uv() { UV_CACHE_DIR=${UV_CACHE_DIR:-$cache/uv-cache} "$cache/uv/bin/uv" "$@"; }

# Its arguments are a virtual environment, and names of files in utils/requirements.
install_python_packages() {
  local venv=$1 name pins
  for name in "${@:2}"; do
    pins=$root/utils/requirements/$name.txt
    cmp -s "$pins" "$venv/$name.pins" && continue

    say "Installing the Python packages in $name.txt"
    install_uv
    [[ -x $venv/bin/python ]] || quietly uv venv --python "$system_python" "$venv"
    quietly uv pip install --python "$venv/bin/python" --require-hashes --no-deps -r "$pins" ||
      die "cannot install the packages in $pins from PyPI"
    cp "$pins" "$venv/$name.pins"
  done
}
