# The front door. CMake does the building; see docs/development.md.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
MAKEFLAGS += --no-print-directory

.PHONY: all gpu web demo test conformance test-devices lint bench install package package-arm64 clean

all:
	@scripts/need.sh build
	@cmake --preset release --log-level=WARNING $(CONFIGURE) >/dev/null
	@cmake --build build --parallel $(JOBS) -- --silent

# In a folder of its own, so that a ggml that is missing or has moved never stops the plain build.
gpu: all
	@cmake -S . -B build/gpu --log-level=WARNING -DDECISOR_GGML=ON -U 'ggml_*' -U 'GGML_*' \
		-DCMAKE_SKIP_INSTALL_ALL_DEPENDENCY=ON $(if $(GGML),-Dggml_ROOT="$(abspath $(GGML))") >/dev/null
	@cmake --build build/gpu --parallel $(JOBS) --target decisor_ggml -- --silent
	@ln -sf gpu/libdecisor-ggml.so build/
	@build/decisor list --devices

web:
	@scripts/need.sh web
	@scripts/build_web.sh
	@echo "The JavaScript package is in build/js, and the static playground in build/web."

demo: all
	@scripts/demo.sh "$(MODEL)"

test:
	@scripts/need.sh build test
	@$(MAKE) all CONFIGURE=-DDECISOR_TESTS=ON
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(JOBS)
	@scripts/pytest.sh tests/cli tests/server

conformance: web
	@scripts/need.sh build test conformance package
	@scripts/venv.sh tests/conformance/requirements.txt
	@$(MAKE) all CONFIGURE=-DDECISOR_TESTS=ON
	build/venv/bin/python -m pytest tests/conformance

test-devices: all
	@scripts/need.sh test bench package
	@scripts/test_ggml.sh cpu
	@if command -v micromamba >/dev/null; then scripts/test_ggml.sh vulkan; fi
	@REQUIRE_GGML=cpu scripts/pytest.sh tests/devices $(ARGS)

lint:
	@scripts/need.sh build test lint bench web
	@scripts/test_ggml.sh cpu
	@scripts/venv.sh scripts/lint-requirements.txt
	@cmake --preset release --log-level=WARNING -DDECISOR_TESTS=ON >/dev/null
	@scripts/lint.sh

bench: all
	@scripts/need.sh bench
	@cmake --build build --target probe -- --silent
	@scripts/venv.sh bench/requirements-peers.txt
	build/venv/bin/python bench/compare.py $(ARGS)

install: all
	cmake --install build --prefix "$(PREFIX)"
	@[ ! -e build/libdecisor-ggml.so ] || cmake --install build/gpu --prefix "$(PREFIX)" --component ggml

package: all
	@scripts/need.sh package
	@scripts/package.sh build main
	@[ ! -e build/libdecisor-ggml.so ] || scripts/package.sh build/gpu ggml

package-arm64:
	@scripts/need.sh build package aarch64 package-arm64
	@cmake -S . -B build-arm64 --log-level=WARNING --toolchain cmake/aarch64.cmake >/dev/null
	@cmake --build build-arm64 --parallel $(JOBS) -- --silent
	@scripts/package.sh build-arm64 main

clean:
	rm -rf build build-*/
