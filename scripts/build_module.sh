#!/bin/sh
# Usage: [GGML=PREFIX] [TOOLKIT=KIND] scripts/build_module.sh FOLDER [OPTION OF cmake --build]...
# Builds the GPU module in FOLDER, beside a core that needs libc alone. It takes the ggml in PREFIX, or else builds the
# pinned one. The folder is not the main build's, so a ggml that has moved never stops a plain `make`.
set -eu

folder=$1
shift
if [ -n "${GGML:-}" ]; then
    prefix=$(cd "$GGML" && pwd)
else
    kind=${TOOLKIT:-$(scripts/find_toolkit.sh)}
    prefix=$PWD/build/ggml/release-$kind
    scripts/build_ggml.sh "$kind" "$prefix"
fi
cmake -S . -B "$folder" --preset minimal --log-level=WARNING -U 'ggml_*' -U 'GGML_*' \
    -DDECISOR_TESTS=OFF -DDECISOR_WERROR="${DECISOR_WERROR:-OFF}" -DDECISOR_GGML=ON -DCMAKE_SKIP_INSTALL_ALL_DEPENDENCY=ON \
    -Dggml_ROOT="$prefix" >/dev/null
cmake --build "$folder" --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" "$@" >/dev/null
