#!/usr/bin/env bash
# Runs a small U-Net on a large image within a small memory budget. Usage: demo.sh [PATH_TO_LAMINA]
set -euo pipefail

lamina=${1:-lamina}
model=$(dirname "$0")/tiny_unet.onnx
large=(--dim batch=1 --dim height=1024 --dim width=1536)
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

say() {
  printf '\n# %s\n' "$*"
}

show() {
  printf '$ lamina %s\n' "$*"
  "$lamina" "$@" 2>&1
}

say "Every shape is a formula of the input sizes."
show shapes "$model"

say "Given 8 MiB, the planner cuts a large image into tiles."
show plan "$model" "${large[@]}" --memory-budget 8MiB

say "It runs within that budget, and then without one."
show run "$model" --random "${large[@]}" --deterministic --memory-budget 8MiB -o "$results/tiled"
show run "$model" --random "${large[@]}" --deterministic -o "$results/free"
cmp "$results/tiled/logits.npy" "$results/free/logits.npy"
echo "The two results are the same, bit for bit."

say "A part of the output needs only a part of the input."
show slice "$model" "${large[@]}" --region 'logits[:, :, 256:320, 512:640]'

say "A size that breaks the rules is refused before anything runs."
if show run "$model" --random --dim batch=1 --dim height=62 --dim width=96; then
  exit 1
fi
