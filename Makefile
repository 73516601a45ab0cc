# Each target installs what it lacks, on Debian and Ubuntu. CMakePresets.json has the builds themselves.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lamina
VENV := $(CACHE)/venv
JOBS ?= $(shell nproc)
LIKE_DEV := --config-settings=cmake.define.LAMINA_WERROR=ON
FUZZ_SECONDS ?= 600

CXX_FILES = $(shell find include src python tests examples bench -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.hpp')

.PHONY: release demo wheel dev test test-wheel sanitize-build sanitize fuzz tsan test-aarch64 lint format clean

## The command and the shared library, in build/release. `cmake --install build/release` installs them.
release:
	@scripts/setup.sh build
	cmake --preset release --log-level=WARNING
	cmake --build --preset release --parallel $(JOBS)

## Runs a small model on a large input, within a small memory budget.
demo: release
	@examples/demo.sh build/release/lamina

## A wheel in dist/ that holds the command and Highway's library. It needs this system's C++ runtime, or a newer.
wheel:
	@scripts/setup.sh test $(VENV)
	rm -rf build/plain dist
	$(VENV)/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/plain $(PIP_FLAGS) .
	PATH="$(VENV)/bin:$$PATH" auditwheel repair --strip --wheel-dir dist build/plain/*.whl

## Installs that wheel, and then the last commit from its git URL, in clean environments, and runs the demo.
## With the compiler's name and the flags of `dev`, ccache has nearly all of it.
test-wheel: dev
	export CXX=$$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/dev/CMakeCache.txt) && \
	  $(MAKE) wheel PIP_FLAGS=$(LIKE_DEV) && scripts/check_wheel.sh dist/*.whl $(LIKE_DEV)

## The command, the tests and the Python package, in build/dev.
dev:
	@scripts/setup.sh test $(VENV)
	cmake --preset dev --log-level=WARNING -DPython_EXECUTABLE=$(VENV)/bin/python
	cmake --build --preset dev --parallel $(JOBS)

test: dev
	ctest --preset dev --parallel $(JOBS) --no-tests=error
	PYTHONPATH=$(CURDIR)/build/dev/python $(VENV)/bin/pytest -q
	scripts/check_install.sh build/dev

sanitize-build:
	@scripts/setup.sh sanitize $(VENV)
	cmake --preset sanitize --log-level=WARNING
	cmake --build build/sanitize --parallel $(JOBS) --target fuzz test_programs

## The C++ tests and a seeded replay of the fuzzers, under AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize: sanitize-build
	LAMINA_TEST_CASES=100 ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure --no-tests=error
	$(VENV)/bin/python tests/fuzz/fuzz.py build/sanitize --jobs $(JOBS)

## Fuzzes each target, or those in FUZZ_TARGETS, for FUZZ_SECONDS.
fuzz: sanitize-build
	$(VENV)/bin/python tests/fuzz/fuzz.py build/sanitize $(FUZZ_TARGETS) --jobs $(JOBS) --seconds $(FUZZ_SECONDS)

## The tests of concurrent calls, under ThreadSanitizer. It cannot map its memory with every address layout.
tsan:
	@scripts/setup.sh test $(VENV)
	cmake --preset tsan --log-level=WARNING
	cmake --build build/tsan --parallel $(JOBS) --target api_test
	setarch -R build/tsan/tests/api_test

## The kernels' tests for 64-bit Arm, cross-compiled and emulated. The libraries come from Debian's archive.
test-aarch64:
	@scripts/setup.sh aarch64 $(CACHE)/aarch64
	cmake --preset aarch64 --log-level=WARNING -DLAMINA_AARCH64_ROOT=$(CACHE)/aarch64
	cmake --build build/aarch64 --parallel $(JOBS) --target kernels_test
	ctest --test-dir build/aarch64 --tests-regex '^kernels$$' --output-on-failure --no-tests=error

lint: dev
	@scripts/setup.sh lint $(VENV)
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy --cache-dir $(CACHE)/mypy
	$(VENV)/bin/python scripts/tidy.py --build build/dev --cache $(CACHE)/tidy --jobs $(JOBS)

format:
	@scripts/setup.sh lint $(VENV)
	@clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format

clean:
	rm -rf build
