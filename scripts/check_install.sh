#!/usr/bin/env bash
# Installs a finished build, moves the installation, and builds and runs the examples against it.
#   check_install.sh BUILD
set -euo pipefail

build=$(realpath "${1:?usage: check_install.sh BUILD}")
examples=$(realpath "$(dirname "$0")/../examples")
model=$examples/tiny_unet.onnx
work=$build/install-check
prefix=$work/moved

fail() {
  echo "check_install: $*" >&2
  exit 1
}

# expect TEXT COMMAND...: the command succeeds, and prints the text.
expect() {
  local output
  output=$("${@:2}") || fail "$2 failed"
  [[ $output == *"$1"* ]] || fail "$2 did not print '$1', but: $output"
}

rm -rf "$work"
cmake --install "$build" --prefix "$work/installed" > /dev/null
mv "$work/installed" "$prefix"
library=$(find "$prefix" -name liblamina.so)
export PKG_CONFIG_PATH=${library%/*}/pkgconfig

version=$(pkg-config --modversion lamina)
expect "lamina $version" "$prefix/bin/lamina" --version
expect "[liblamina.so.${version%.*}]" readelf --dynamic "$library"
public='^(lamina_|(typeinfo for |typeinfo name for |vtable for )?lamina::([A-Z]|[a-z_]+[([]))'
private=$(nm --dynamic --defined-only --demangle "$library" | cut -d' ' -f3- |
  awk -v public="$public" '$0 !~ public || /::Impl::/')
[[ -z $private ]] || fail "the library exports what is not public: $private"

cmake -S "$examples" -B "$work/examples" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" > /dev/null
cmake --build "$work/examples"
expect "logits: float32 1 2 256 256" "$work/examples/segment" "$model"
# An error must be caught by its type on the other side of the library's boundary.
[[ $("$work/examples/segment" "$work/missing.onnx" 2>&1) == segment:* ]] || fail "an error was not caught"

read -ra flags <<< "$(pkg-config --cflags --libs lamina)"
"${CC:-cc}" -std=c99 -pedantic -Werror "$examples/two_phase.c" "${flags[@]}" "-Wl,-rpath,${library%/*}" \
  -o "$work/two_phase"
for program in "$work/examples/two_phase" "$work/two_phase"; do
  expect $'a + b + b = 21 42 63\nlogits: 1 2 64 96,' "$program" "$model"
done

echo "The installed package works."
