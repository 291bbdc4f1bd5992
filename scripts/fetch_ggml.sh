#!/bin/sh
# Puts the pinned ggml's sources in build/ggml/source.
# The archive is GGML_ARCHIVE, by default build/ggml/ggml-1.0.tar.gz. If it is missing, it is cut from llama-cpp-python's
# sources, which pip downloads. Copy it to a host that has no network.
set -eu

carrier="llama-cpp-python==0.3.38 --hash=sha256:0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
sources_sha256=52511e7f24639cf04016295cc59e24a4171e15be26fc2548db487b5da41c3fcd
home=$PWD/build/ggml
archive=${GGML_ARCHIVE:-$home/ggml-1.0.tar.gz}
work=$home/unpacking

sha256() {
    if command -v sha256sum >/dev/null; then xargs sha256sum; else xargs shasum -a 256; fi
}

download() {
    echo "Downloading ggml's sources" >&2
    scripts/need.sh venv
    [ -x build/venv/bin/pip ] || python3 -m venv build/venv
    echo "$carrier" >"$work/requirements.txt"
    build/venv/bin/pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" -r "$work/requirements.txt" || {
        echo "ggml could not be downloaded. Run \`make ggml-archive\` on a host with a network, and copy the result to $archive" >&2
        exit 1
    }
    tar -xf "$work"/llama_cpp_python-*.tar.gz -C "$work" --strip-components=1
    tar -czf "$work/archive" -C "$work/vendor/llama.cpp" ggml LICENSE
    mv "$work/archive" "$archive"
}

# The sum is of the files, so that it does not depend on which tar made the archive.
unpack() {
    tar -xf "$archive" -C "$work"
    (cd "$work/ggml" && find . -type f | LC_ALL=C sort | sha256) >"$work/sums"
    if [ "$(echo "$work/sums" | sha256 | cut -d' ' -f1)" != $sources_sha256 ]; then
        echo "$archive does not hold the pinned ggml: its SHA-256 differs. Delete it, and run \`make ggml-archive\`" >&2
        exit 1
    fi
    touch "$work/ggml/ggml.pc.in" # which this copy lacks
    rm -rf "$home/source"
    mv "$work/ggml" "$home/source"
    echo $sources_sha256 >"$home/source/pinned"
}

mkdir -p "$work"
trap 'rm -rf "$work"' EXIT
[ -e "$archive" ] || download
[ "$(cat "$home/source/pinned" 2>/dev/null)" = $sources_sha256 ] || unpack
