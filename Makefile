# The front door. CMake does the building; see docs/development.md.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
MAKEFLAGS += --no-print-directory

.PHONY: all demo test conformance lint bench install clean

all:
	@scripts/need.sh build
	@cmake --preset release --log-level=WARNING $(CONFIGURE) >/dev/null
	@cmake --build build --parallel $(JOBS) -- --silent

demo: all
	@scripts/demo.sh "$(MODEL)"

test:
	@scripts/need.sh build test
	@$(MAKE) all CONFIGURE=-DDECISOR_TESTS=ON
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(JOBS)
	@scripts/pytest.sh tests/cli tests/server

conformance:
	@scripts/need.sh build test conformance
	@scripts/venv.sh tests/conformance/requirements.txt
	@$(MAKE) all CONFIGURE=-DDECISOR_TESTS=ON
	build/venv/bin/python -m pytest tests/conformance

lint:
	@scripts/need.sh build test lint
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

clean:
	rm -rf build build-*/
