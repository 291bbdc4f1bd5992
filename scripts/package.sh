#!/bin/sh
# Usage: scripts/package.sh [BUILD]
# Writes a .deb and a tarball into build/packages; and after `make gpu`, the same for the GPU module.
set -eu

build=${1:-build}
packages=$PWD/build/packages
(cd "$build" && cpack -B "$packages" -D CPACK_COMPONENTS_ALL=main)
[ ! -e "$build/libdecisor-ggml.so" ] || (cd "$build/gpu" && cpack -B "$packages" -C Release -D CPACK_COMPONENTS_ALL=ggml \
    -D "CPACK_INSTALL_CMAKE_PROJECTS=$PWD;decisor;ggml;/")
rm -rf "$packages/_CPack_Packages"
