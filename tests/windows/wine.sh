#!/bin/bash
# Runs tests/windows with a real Windows Python under Wine, on the project's wheel, with loopback only.
#   wine.sh DIR [PYTEST ARGUMENT...]
# It needs root, micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32. DIR keeps what is installed.
set -euo pipefail
dir=$(realpath -m "$1") project=$(realpath "$(dirname "$0")/../..") python=${PYTHON:-python3}
shift
mkdir -p "$dir/home"

# Windows's Python needs pipes as its standard streams.
windows() {
  env -i PATH=/usr/sbin:/usr/bin:/bin LANG=C.UTF-8 HOME="$dir/home" WINEPREFIX="$dir/home/prefix" WINEDEBUG=-all \
    WINEPATH="Z:$dir/python;Z:$dir/python/Library/bin" \
    unshare -n sh -c 'ip link set lo up; exec wine "$@"' sh "$@" </dev/null 2>&1 | cat
}

if [ ! -d "$dir/python" ]; then
  micromamba create -qy -p "$dir/python" --platform win-64 -c conda-forge python=3.11
  # Wheels written in Rust call ProcessPrng, which Wine 8 lacks.
  x86_64-w64-mingw32-gcc -shared -o "$dir/python/bcryptprimitives.dll" -x c - -ladvapi32 <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
C
fi

rm -rf "$dir/wheel" "$project/build"
"$python" -m pip wheel -q --disable-pip-version-check --no-deps --wheel-dir "$dir/wheel" "$project"
rm -rf "$project/build"
wheel=$(echo "$dir"/wheel/*.whl) packages=$dir/python/Lib/site-packages

if ! cmp -s "$project/pyproject.toml" "$dir/pyproject.toml"; then
  # pip judges markers by this system, so what only Windows needs is named.
  "$python" -m pip install -q --disable-pip-version-check --upgrade --no-compile --target "$packages" \
    --platform win_amd64 --python-version 3.11 --only-binary=:all: colorama pywin32 tzdata pip pytest pytest-xdist "$wheel"
  rm -rf "$packages"/backlore*
  windows winecfg -v win10
  # As under pipx and uv, python.exe and backlore.exe are then launchers.
  windows "$dir/python/python.exe" -m venv --without-pip --system-site-packages "Z:$dir/venv"
  cp "$project/pyproject.toml" "$dir"
fi

windows "$dir/venv/Scripts/python.exe" -m pip install -q --no-index --no-deps --force-reinstall "Z:$wheel"
cd "$project"
windows "$dir/venv/Scripts/python.exe" -m pytest -p no:cacheprovider -n 3 --dist worksteal tests/windows "$@"
