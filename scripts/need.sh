#!/bin/sh
# Installs what is missing for each of: build, test, lint, fuzz, conformance, aarch64, bench, web, package,
# package-arm64, venv, ccache. It says so first.
set -eu

missing=""
compiler=${CC:-cc}

program() {
    command -v "$1" >/dev/null 2>&1 || missing="$missing $2"
}

header() {
    printf '#include <%s>\n' "$1" | "$compiler" -E -x c - >/dev/null 2>&1 || missing="$missing $2"
}

# A header does not show that its library is here: another architecture's package brings the same one.
library() {
    echo 'int main(void) { return 0; }' | "$compiler" -x c - -o /dev/null "-l$1" 2>/dev/null || missing="$missing $2"
}

module() {
    python3 -c "import $1" 2>/dev/null || /usr/bin/python3 -c "import $1" 2>/dev/null || missing="$missing $2"
}

# Homebrew's headers are not on the compiler's path, so there it is asked for each formula.
brew_install() {
    for job in "$@"; do
        case $job in
        build) formulas="cmake openssl@3 libmicrohttpd zstd libpng jpeg-turbo webp giflib libheif libtiff ffmpeg libcsv" ;;
        test) formulas="cmocka pytest pkgconf" ;;
        venv) formulas=python ;;
        *) echo "need.sh: $job needs Linux" >&2 && exit 1 ;;
        esac
        for formula in $formulas; do
            [ -d "$(brew --prefix)/opt/$formula" ] || missing="$missing $formula"
        done
    done
    [ -n "$missing" ] || return 0
    echo "Installing missing packages with Homebrew:$missing" >&2
    # shellcheck disable=SC2086 # the list is meant to split
    brew install $missing >&2
}

if [ "$(uname -s)" = Darwin ]; then
    command -v brew >/dev/null 2>&1 || { echo "Please install Homebrew first: https://brew.sh" >&2 && exit 1; }
    brew_install "$@"
    exit
fi

for job in "$@"; do
    case $job in
    build)
        program "$compiler" gcc
        program cmake cmake
        program update-ca-certificates ca-certificates
        header stdio.h libc6-dev
        header curl/curl.h libcurl4-openssl-dev
        header openssl/sha.h libssl-dev
        header microhttpd.h libmicrohttpd-dev
        header zstd.h libzstd-dev
        header csv.h libcsv-dev
        header zlib.h zlib1g-dev
        header png.h libpng-dev
        header jpeglib.h libjpeg-dev
        header webp/demux.h libwebp-dev
        header gif_lib.h libgif-dev
        header libheif/heif.h libheif-dev
        header tiffio.h libtiff-dev
        header libavcodec/avcodec.h libavcodec-dev
        header libavformat/avformat.h libavformat-dev
        header libswscale/swscale.h libswscale-dev
        ;;
    test)
        library cmocka libcmocka-dev
        header simde/x86/avx512/dpbusd.h libsimde-dev
        module pytest python3-pytest
        program nm binutils
        program openssl openssl
        program pkg-config pkg-config
        ;;
    lint)
        program git git
        program clang-format clang-format
        program clang-tidy clang-tidy
        [ -d /usr/aarch64-linux-gnu/include ] || missing="$missing libc6-dev-arm64-cross"
        program shellcheck shellcheck
        program eslint eslint
        program tsc node-typescript
        module ensurepip python3-venv
        ;;
    fuzz)
        program clang clang
        echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
            clang -fsanitize=fuzzer -x c - -o /dev/null 2>/dev/null || missing="$missing libclang-rt-dev"
        ;;
    conformance)
        program curl curl
        program ip iproute2
        program ffmpeg ffmpeg
        program haproxy haproxy
        program systemd-analyze systemd
        program man man-db
        program tsc node-typescript
        program zsh zsh
        program fish fish
        program chromium chromium
        program chromedriver chromium-driver
        module ensurepip python3-venv
        ;;
    venv)
        module ensurepip python3-venv
        ;;
    bench)
        program c++ g++
        module ensurepip python3-venv
        ;;
    ccache)
        program ccache ccache
        ;;
    web)
        program cmake cmake
        program emcc emscripten
        ;;
    package)
        program dpkg-shlibdeps dpkg-dev
        program file file
        ;;
    package-arm64)
        for library in libssl libmicrohttpd libzstd libcsv zlib1g libpng libjpeg libwebp libcurl4-openssl \
            libgif libheif libtiff libavcodec libavformat libswscale; do
            dpkg --status "$library-dev:arm64" >/dev/null 2>&1 || missing="$missing $library-dev:arm64"
        done
        ;;
    aarch64)
        program aarch64-linux-gnu-gcc "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
        program qemu-aarch64 qemu-user
        [ -e /usr/lib/aarch64-linux-gnu/libcmocka.so ] || missing="$missing libcmocka-dev:arm64"
        ;;
    *)
        echo "need.sh: unknown job $job" >&2
        exit 2
        ;;
    esac
done

[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null 2>&1; then
    echo "Please install your system's equivalents of these Debian packages:$missing" >&2
    exit 1
fi
echo "Installing missing packages with apt-get:$missing" >&2
as_root=""
[ "$(id -u)" -eq 0 ] || as_root=sudo
case $missing in *:arm64*) $as_root dpkg --add-architecture arm64 ;; esac
$as_root apt-get update -qq
# shellcheck disable=SC2086 # the list is meant to split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-remove --no-install-recommends $missing >&2
