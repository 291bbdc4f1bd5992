#!/bin/sh
# Usage: scripts/package.sh BUILD main|ggml
# Writes a .deb and a tarball of one component of a build into build/packages.
set -eu

packages=$PWD/build/packages
(cd "$1" && cpack -B "$packages" -D "CPACK_COMPONENTS_ALL=$2")
rm -rf "$packages/_CPack_Packages"
