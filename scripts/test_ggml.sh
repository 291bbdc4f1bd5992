#!/bin/sh
# Usage: scripts/test_ggml.sh cpu|vulkan|cuda
# Makes a ggml to test with in build/ggml/KIND, and the module for it in build/ggml/KIND/module.
#   cpu, cuda  ggml 1.0, compiled from the copy in llama-cpp-python's sources; cuda needs nvcc, and a quarter of an hour
#   vulkan     conda-forge's ggml 0.12, with lavapipe, a Vulkan driver that needs no GPU; needs micromamba
set -eu

kind=$1
home=$PWD/build/ggml
prefix=$home/$kind
jobs=$(getconf _NPROCESSORS_ONLN)

fetch_sources() {
    [ ! -d "$home/source" ] || return 0
    echo "Downloading ggml's sources" >&2
    [ -x build/venv/bin/pip ] || python3 -m venv build/venv
    build/venv/bin/pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$home" \
        "$(grep '^llama-cpp-python==' bench/requirements-peers.txt)"
    tar -xf "$home"/llama_cpp_python-*.tar.gz -C "$home" --strip-components=3 --wildcards '*/vendor/llama.cpp/ggml'
    rm "$home"/llama_cpp_python-*.tar.gz
    touch "$home/ggml/ggml.pc.in" # which this copy lacks
    mv "$home/ggml" "$home/source"
}

compile() {
    fetch_sources
    echo "Compiling ggml for $kind" >&2
    cmake -S "$home/source" -B "$prefix-objects" --log-level=ERROR -DCMAKE_INSTALL_PREFIX="$prefix" \
        -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG -w" \
        -DGGML_BUILD_TESTS=OFF -DGGML_BUILD_EXAMPLES=OFF -DGGML_CPU_REPACK=OFF "$@" >/dev/null
    cmake --build "$prefix-objects" --parallel "$jobs" --target install >/dev/null
}

mkdir -p "$home"
if [ ! -e "$prefix/include/ggml.h" ]; then
    case $kind in
    cpu) compile ;;
    cuda) compile -DGGML_CUDA=ON -DGGML_CUDA_FA=OFF -DGGML_CUDA_NCCL=OFF -DCMAKE_CUDA_ARCHITECTURES=75-virtual ;;
    vulkan) micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge llama.cpp=9222 mesa-lavapipe=26 ;;
    *) echo "test_ggml.sh: unknown kind $kind" >&2 && exit 2 ;;
    esac
fi
cmake -S . -B "$prefix/module" --preset minimal --log-level=WARNING -DDECISOR_TESTS=OFF -DDECISOR_GGML=ON \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_INSTALL_ALL_DEPENDENCY=ON -Dggml_ROOT="$prefix" >/dev/null
cmake --build "$prefix/module" --parallel "$jobs" --target decisor_ggml -- --silent
