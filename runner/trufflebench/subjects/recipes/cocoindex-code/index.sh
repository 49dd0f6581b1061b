#!/bin/sh
# `ccc index` succeeds even if it could not embed some files, which would then count as misses.
output=$(ccc index 2>&1) || { printf '%s\n' "$output" >&2; exit 1; }
if printf '%s\n' "$output" | grep '^Indexing: .* error: [1-9]' >&2; then
    tail -n 20 "$HOME/.cocoindex_code/daemon.log" >&2
    exit 1
fi
printf '%s\n' "$output"
