#!/usr/bin/env bash
# Shows a small U-Net's shapes, and runs it at two sizes. Usage: demo.sh [PATH_TO_LAMINA]
set -euo pipefail

lamina=${1:-lamina}
model=$(dirname "$0")/tiny_unet.onnx

show() {
  printf '\n$ lamina %s\n' "$*"
  "$lamina" "$@" 2>&1
}

show shapes "$model"
show run "$model" --random --dim batch=1 --dim height=64 --dim width=96
show run "$model" --random --dim batch=2 --dim height=512 --dim width=384

printf '\nA size that breaks the rules is refused before anything runs:\n'
if show run "$model" --random --dim batch=1 --dim height=62 --dim width=96; then
  exit 1
fi
