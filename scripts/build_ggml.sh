#!/bin/sh
# Usage: scripts/build_ggml.sh cuda|metal|vulkan|cpu PREFIX [CMAKE_OPTION]...
# Builds the pinned ggml for one kind of device, and installs it in PREFIX. If it is stopped, it goes on from there.
set -eu

kind=$1
prefix=$2
shift 2

# The architectures of this host's GPUs, such as 90-real. With none, ggml builds for all that are common.
cuda_architectures() {
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2-real/p' | sort -u | paste -sd';' -
}

case $kind in
cuda)
    architectures=${CUDAARCHS:-$(cuda_architectures)}
    # Keys and values are only ever F16.
    set -- -DGGML_CUDA=ON -DGGML_CUDA_GRAPHS=ON -DGGML_CUDA_FA=ON -DGGML_CUDA_FA_QUANTS=f16-f16 -DGGML_CUDA_NCCL=OFF \
        -DCMAKE_CUDA_FLAGS="-Xcompiler=-idirafter,$PWD/cmake/nvml" \
        ${architectures:+"-DCMAKE_CUDA_ARCHITECTURES=$architectures"} "$@"
    ;;
metal) set -- -DGGML_METAL=ON "$@" ;;
vulkan) set -- -DGGML_VULKAN=ON -DGGML_METAL=OFF "$@" ;;
cpu) set -- -DGGML_METAL=OFF -DGGML_LLAMAFILE=ON "$@" ;;
*) echo "build_ggml.sh: unknown kind $kind; choose from cuda, metal, vulkan and cpu" >&2 && exit 2 ;;
esac

scripts/fetch_ggml.sh
recipe="$(cat build/ggml/source/pinned) $*"
[ "$(cat "$prefix/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

echo "Compiling ggml for $kind; the log is $prefix.log" >&2
{
    cmake -S build/ggml/source -B "$prefix-objects" -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=OFF -DGGML_ALL_WARNINGS=OFF -DGGML_BLAS=OFF \
        -DGGML_CPU_REPACK=OFF -DGGML_BUILD_TESTS=OFF -DGGML_BUILD_EXAMPLES=OFF "$@" &&
        cmake --build "$prefix-objects" --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" --target install
} >"$prefix.log" 2>&1 || {
    tail -n 30 "$prefix.log" >&2
    exit 1
}
echo "$recipe" >"$prefix/recipe"
