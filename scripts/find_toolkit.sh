#!/bin/sh
# Prints which GPU toolkit to build with: cuda, vulkan or metal. With none, it says what to install.
set -eu

# ggml needs the headers of 1.3.272 or later.
has_vulkan() {
    PATH=${VULKAN_SDK:+$VULKAN_SDK/bin:}$PATH command -v glslc >/dev/null &&
        printf '#include <%s>\n' vulkan/vulkan_core.h spirv/unified1/spirv.h |
        "${CC:-cc}" ${VULKAN_SDK:+"-I$VULKAN_SDK/include"} -E -dM -x c - 2>/dev/null | grep -q VK_EXT_layer_settings
}

has_cuda() {
    command -v "${CUDACXX:-nvcc}" >/dev/null
}

if [ "$(uname -s)" = Darwin ]; then
    echo metal
elif has_cuda && { nvidia-smi -L >/dev/null 2>&1 || ! has_vulkan; }; then
    echo cuda
elif has_vulkan; then
    echo vulkan
else
    cat >&2 <<'END'
No GPU toolkit was found. Install one, and run this again:
  NVIDIA      the CUDA Toolkit, with nvcc on PATH (it is often in /usr/local/cuda/bin)
  any GPU     the Vulkan SDK, 1.3.272 or later, with VULKAN_SDK set; or, from Debian 13 and Ubuntu 24.04 on,
              apt-get install glslc libvulkan-dev spirv-headers
For ROCm or SYCL, build ggml 1.x yourself, and name its prefix: make gpu GGML=/opt/ggml
END
    exit 1
fi
