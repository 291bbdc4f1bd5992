#!/bin/sh
# Usage: scripts/build_web.sh [TARGET]...
# Builds the WebAssembly engines into build/js and build/web; or else the named targets, in build/wasm.
set -eu

# Debian's Emscripten needs modules that are only on the path of Debian's own Node.
export NODE_PATH="${NODE_PATH:+$NODE_PATH:}/usr/share/nodejs:/usr/lib/nodejs"
[ -e build/wasm/Makefile ] || emcmake cmake -S bindings/js -B build/wasm --log-level=WARNING >/dev/null
cmake --build build/wasm --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${@:-all}" -- --silent
[ $# -gt 0 ] || cmake --install build/wasm --prefix build >/dev/null
