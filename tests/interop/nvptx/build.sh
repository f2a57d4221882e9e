#!/usr/bin/env bash
# Remakes kernels.ptx. It needs the rust-src component, and no CUDA toolkit.
set -euo pipefail
cd "$(dirname "$0")"
target=$(mktemp -d)
trap 'rm -r "$target" Cargo.lock' EXIT
RUSTC_BOOTSTRAP=1 cargo rustc --release --target nvptx64-nvidia-cuda -Zbuild-std=core --target-dir "$target" \
    -- --emit=asm -Ctarget-cpu=sm_75
{ echo "// Made from kernels.rs by build.sh, with $(rustc --version)."; cat "$target"/nvptx64*/release/deps/kernels-*.s; } >kernels.ptx
