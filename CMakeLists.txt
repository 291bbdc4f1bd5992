cmake_minimum_required(VERSION 3.21)
project(decisor VERSION 0.1.0 LANGUAGES C DESCRIPTION "Runs decision models on ordinary CPUs")
include(GNUInstallDirs)

option(DECISOR_HUB "Download models (needs libcurl's headers and OpenSSL)" ON)
option(DECISOR_MEDIA "Read images and videos (needs libpng, libjpeg-turbo, libwebp and FFmpeg's headers)" ON)
option(DECISOR_SERVER "Build `decisor serve` (needs libmicrohttpd, zstd and zlib)" ON)
option(DECISOR_BATCH "Build `decisor batch`, `eval` and `calibrate` (needs libcsv and zlib)" ON)
option(DECISOR_TESTS "Build the tests (needs cmocka)" OFF)
option(DECISOR_FUZZ "Build the fuzz targets (needs Clang)" OFF)
option(DECISOR_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Without contraction, arithmetic is exactly what the source says, so a loop and its tail give the same bits.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla $<$<BOOL:${DECISOR_WERROR}>:-Werror>)

if(APPLE)
  execute_process(COMMAND brew --prefix OUTPUT_VARIABLE homebrew OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(homebrew)
    list(APPEND CMAKE_PREFIX_PATH "${homebrew}" "${homebrew}/opt/openssl@3")
    include_directories(SYSTEM "${homebrew}/include")
    list(APPEND CMAKE_BUILD_RPATH "${homebrew}/lib") # where FFmpeg is found when it is loaded
    list(APPEND CMAKE_INSTALL_RPATH "${homebrew}/lib")
  endif()
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
set(kernels "${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels")
# Only these files are built for more than the baseline; choose.c decides at run time which of them may run.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma)
  set_property(SOURCE "${kernels}/avx2.c" PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE "${kernels}/avxvnni.c" PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mavxvnni)
  set_property(SOURCE "${kernels}/avx512.c" PROPERTY COMPILE_OPTIONS ${avx512})
  set_property(SOURCE "${kernels}/amx.c" "${kernels}/amx_attention.c"
               PROPERTY COMPILE_OPTIONS ${avx512} -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16)
else()
  list(FILTER core_sources EXCLUDE REGEX "/kernels/(avx|amx)[^/]*$")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE "${kernels}/neon_dotprod.c" PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  set_property(SOURCE "${kernels}/neon_i8mm.c" PROPERTY COMPILE_OPTIONS -march=armv8.2-a+i8mm)
else()
  list(FILTER core_sources EXCLUDE REGEX "/kernels/neon[^/]*$")
endif()

add_library(decisor_core OBJECT ${core_sources})
target_include_directories(decisor_core PUBLIC include src)
target_compile_definitions(decisor_core PUBLIC _GNU_SOURCE _DARWIN_C_SOURCE DECISOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(decisor_core PUBLIC Threads::Threads m)
if(DECISOR_HUB)
  # libcurl is loaded only when there is something to download: linking it would slow every start.
  find_package(CURL 7.62 REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  target_compile_definitions(decisor_core PRIVATE DECISOR_WITH_HUB DECISOR_WITH_OPENSSL)
  target_include_directories(decisor_core SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  target_link_libraries(decisor_core PUBLIC OpenSSL::Crypto ${CMAKE_DL_LIBS})
endif()
if(DECISOR_MEDIA)
  # FFmpeg's libraries too are loaded late, when a video arrives.
  find_package(PNG 1.6 REQUIRED)
  find_package(JPEG REQUIRED)
  find_library(WEBP_LIBRARY webp REQUIRED)
  find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
  find_path(WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
  find_path(FFMPEG_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg REQUIRED)
  target_compile_definitions(decisor_core PRIVATE DECISOR_WITH_MEDIA)
  target_include_directories(decisor_core SYSTEM PRIVATE "${WEBP_INCLUDE_DIR}" "${FFMPEG_INCLUDE_DIR}")
  target_link_libraries(decisor_core PUBLIC PNG::PNG JPEG::JPEG "${WEBP_DEMUX_LIBRARY}" "${WEBP_LIBRARY}"
                                            ${CMAKE_DL_LIBS})
endif()

add_library(decisor SHARED)
target_link_libraries(decisor PRIVATE decisor_core)
target_include_directories(decisor INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(decisor PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The program holds its own copy of the core, so it runs from anywhere.
file(GLOB program_sources CONFIGURE_DEPENDS app/*.c)
add_executable(decisor_program ${program_sources})
set_target_properties(decisor_program PROPERTIES OUTPUT_NAME decisor)
target_include_directories(decisor_program PRIVATE app)
target_link_libraries(decisor_program PRIVATE decisor_core)

function(decisor_embed name file)
  set(output "${PROJECT_BINARY_DIR}/embedded_${name}.c")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${PROJECT_SOURCE_DIR}/${file}" "-DOUTPUT=${output}" -DNAME=embedded_${name}
            -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
    DEPENDS "${file}" cmake/embed.cmake
    VERBATIM)
  target_sources(decisor_program PRIVATE "${output}")
endfunction()
decisor_embed(example examples/damaged-order.json)
decisor_embed(tool app/mcp_tool.json)

if(DECISOR_SERVER)
  find_package(ZLIB REQUIRED)
  find_library(MICROHTTPD_LIBRARY microhttpd REQUIRED)
  find_library(ZSTD_LIBRARY zstd REQUIRED)
  file(GLOB server_sources CONFIGURE_DEPENDS app/server/*.c)
  target_sources(decisor_program PRIVATE ${server_sources})
  target_compile_definitions(decisor_program PRIVATE DECISOR_WITH_SERVER)
  target_link_libraries(decisor_program PRIVATE "${MICROHTTPD_LIBRARY}" "${ZSTD_LIBRARY}" ZLIB::ZLIB)
  decisor_embed(openapi app/server/openapi.json)
  decisor_embed(page app/web/index.html)
  decisor_embed(style app/web/playground.css)
  decisor_embed(script app/web/playground.js)
endif()

if(DECISOR_BATCH)
  find_package(ZLIB REQUIRED)
  find_library(CSV_LIBRARY csv REQUIRED)
  file(GLOB data_sources CONFIGURE_DEPENDS app/rows/*.c app/batch/*.c app/eval/*.c)
  target_sources(decisor_program PRIVATE ${data_sources})
  target_compile_definitions(decisor_program PRIVATE DECISOR_WITH_BATCH)
  target_link_libraries(decisor_program PRIVATE "${CSV_LIBRARY}" ZLIB::ZLIB)
  decisor_embed(report_style app/eval/report.css)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(DECISOR_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(bench/probe)
endif()
if(DECISOR_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
