# Creates build/venv from pinned, hashed requirements.
# shellcheck shell=bash disable=SC2154

# uv links packages out of its cache, so a new checkout gets PyTorch in seconds.
install_uv() {
  local pins=$root/utils/requirements/uv.txt
  cmp -s "$pins" "$cache/uv/pins" && return
  rm -rf "$cache/uv"
  /usr/bin/python3 -m venv "$cache/uv"
  quietly "$cache/uv/bin/pip" install --require-hashes -r "$pins" ||
    die "cannot install uv from PyPI"
  cp "$pins" "$cache/uv/pins"
}

install_python_packages() {
  local pins=$root/utils/requirements installed=$build/venv/dev.pins
  cat "$pins"/{dev,models}.txt | cmp -s - "$installed" && return

  say "Installing Python packages (PyTorch is a large download, once)"
  install_uv
  local uv=(env "UV_CACHE_DIR=${UV_CACHE_DIR:-$cache/uv-cache}" "$cache/uv/bin/uv")
  [[ -x $python ]] || quietly "${uv[@]}" venv --python /usr/bin/python3 "$build/venv"
  quietly "${uv[@]}" pip install --python "$python" --require-hashes --no-deps \
    -r "$pins/dev.txt" -r "$pins/models.txt" ||
    die "cannot install the packages in $pins from PyPI"
  cat "$pins"/{dev,models}.txt >"$installed"
}
