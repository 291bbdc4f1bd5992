#!/bin/sh
# Usage: scripts/test_ggml.sh cpu|vulkan|cuda
# Builds the pinned ggml to test with in build/ggml/KIND, and the module for it in build/ggml/KIND/module.
#   cpu     quickly, with little optimization
#   vulkan  the same, with conda-forge's Vulkan SDK and lavapipe, a driver that needs no GPU; needs micromamba
#   cuda    as `make gpu` does for an H100; needs nvcc, and an hour of one core
set -eu

kind=$1
prefix=$PWD/build/ggml/$kind
sdk=$PWD/build/ggml/vulkan-sdk

case $kind in
cpu) set -- -DGGML_OPENMP=OFF -DCMAKE_CXX_FLAGS_RELEASE="-O1 -fpeel-loops -DNDEBUG -w" -DCMAKE_C_FLAGS_RELEASE="-O1 -DNDEBUG -w" ;;
cuda) set -- && export CUDAARCHS="${CUDAARCHS:-90-real}" ;;
vulkan)
    [ -e "$sdk/bin/glslc" ] || micromamba create --quiet --yes --prefix "$sdk" --channel conda-forge \
        shaderc libvulkan-headers libvulkan-loader spirv-headers mesa-lavapipe=26
    # CXX reaches the build of ggml's shader generator too, which is slow to optimize.
    export VULKAN_SDK="$sdk" REAL_GLSLC="$sdk/bin/glslc" CXX="$PWD/tests/devices/c++"
    set -- -DCMAKE_C_FLAGS_RELEASE="-O1 -DNDEBUG -w" -DGGML_CPU=OFF -DVulkan_GLSLC_EXECUTABLE="$PWD/tests/devices/glslc"
    ;;
*) echo "test_ggml.sh: unknown kind $kind" >&2 && exit 2 ;;
esac
scripts/build_ggml.sh "$kind" "$prefix" "$@"
unset CXX
GGML=$prefix DECISOR_WERROR=ON scripts/build_module.sh "$prefix/module" --target decisor_ggml
