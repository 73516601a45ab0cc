#!/usr/bin/env bash
# Installs a wheel, and then this checkout's last commit, outside the checkout, and runs the demo with each.
#   check_wheel.sh WHEEL [PIP_FLAG...]
set -euo pipefail

wheel=$(realpath "${1:?usage: check_wheel.sh WHEEL [PIP_FLAG...]}")
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
cp -r "$root/examples" "$work"
cd "$work"

# try NAME PIP_ARGUMENT...
try() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
  PATH=$work/$1/bin:$PATH examples/demo.sh > /dev/null
  "$1/bin/python" -c '
import numpy, lamina
logits = lamina.load("examples/tiny_unet.onnx").run({"image": numpy.ones((1, 3, 8, 12), "float32")})["logits"]
assert logits.shape == (1, 2, 8, 12)'
}

try wheel "$wheel"
binaries=$(find wheel -type f \( -name '_core*.so' -o -path '*/lamina.scripts/lamina' \))
foreign=$(xargs ldd <<< "$binaries" | awk '/=>/ && $3 !~ /\/lamina\.libs\// && $1 !~ /^lib(stdc\+\+|gcc_s|c|m|z)\.so/')
if [[ $(wc -l <<< "$binaries") != 2 || -n $foreign ]]; then
  echo "check_wheel: the wheel holds $binaries, which need: $foreign" >&2
  exit 1
fi
echo "The wheel works."

if git -C "$root" rev-parse --git-dir &> /dev/null; then
  try git "git+file://$root" "${@:2}"
  echo "Installing from git works."
else
  echo "This is no git checkout, so installing from git was not tried."
fi
