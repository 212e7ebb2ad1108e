# Needs Python 3.10 or later, a C compiler and make. Everything else goes into .venv.

PYTHON ?= python3
BIN := .venv/bin
SOURCES = $(shell find include native examples tests benchmarks \
  \( -name build -o -name node_modules \) -prune -o -type f -print)
C_FILES = $(filter %.c %.h %.cpp,$(SOURCES))
C_PROGRAMS = $(filter benchmarks/% examples/% tests/capi/%,$(filter %.c,$(SOURCES)))
WARNINGS := -Wall -Wextra -Werror
# The library runs on its host's threads, whose stacks may be small.
SMALL_FRAMES := -Wframe-larger-than=16384

# Empty without Node.js 20 and npm. Then the JavaScript is neither tested nor linted.
NODE_MODULES := $(shell command -v npm >/dev/null && \
  node -p 'parseInt(process.versions.node) >= 20 ? "node_modules/.installed" : ""' 2>/dev/null)
BIOME := node_modules/.bin/biome check --error-on-warnings

# For `make bench`; see docs/performance.md.
PEERS_PYTHON ?= build/bench/peers/bin/python
MSLITE_PYTHON ?= $(shell benchmarks/mslite_env.sh build/bench/mslite)
MODELS ?= build/bench/models

# Arguments: the folder for the compiled parts, and one for intermediate files.
define BUILD
import sys
from pathlib import Path
from ohai.capi_build import build_capi
from ohai.kernels_build import build_kernels
package, work = (Path(name).resolve() for name in sys.argv[1:])
build_capi(package, work, in_place=True)
build_kernels(package, work)
endef
export BUILD

.PHONY: demo build test fuzz campaign test-neon test-newer-cpus test-older-cpus test-wheel bench lint format docs dist clean

demo: build
	@mkdir -p build
	eval $(CC) -O2 examples/c/classify.c -o build/classify "$$($(BIN)/ohai-config --cflags --libs)"
	build/classify examples/digits/digits.ms examples/digits/test.bin

build: .venv/installed
	@$(BIN)/python -c "$$BUILD" src/ohai build/native

test: .venv/installed-dev build $(NODE_MODULES)
	$(BIN)/python -m pytest -n auto

EMULATE = PYTHONPATH=tests $(BIN)/python -m pytest -p helpers.emulation --emulate

# Needs aarch64-linux-gnu-gcc and qemu-aarch64.
test-neon: .venv/installed-dev build
	$(EMULATE)=neon --every-kernel tests/cpu/lowering
	$(EMULATE)=neondot tests/cpu/lowering -k int8

# Needs a CPU with AVX2, and SIMDe's headers.
test-newer-cpus: .venv/installed-dev build
	$(EMULATE)=avx512 --every-kernel tests/cpu/lowering
	$(EMULATE)=avx512vnni tests/cpu/lowering -k int8
	$(EMULATE)=avxvnni tests/cpu/lowering -k int8

# Needs qemu-x86_64. Haswell has AVX2 and no AVX-512; Nehalem has no AVX.
test-older-cpus: build
	qemu-x86_64 -cpu Haswell,check=off $(BIN)/python scripts/check_instruction_sets.py avx2 sse2 reference
	qemu-x86_64 -cpu Nehalem,check=off $(BIN)/python scripts/check_instruction_sets.py sse2 reference

test-wheel: .venv/installed-dev
	$(BIN)/python scripts/check_wheel.py

# See docs/limits.md. SEEDS are folders of .ms files, and FUZZ holds options.
fuzz: build
	$(BIN)/python -m tools.fuzz examples tests/fixtures $(SEEDS) $(FUZZ)

# See docs/phones.md. CAMPAIGN holds models and options.
campaign: .venv/installed-dev build
	PYTHONPATH=tests $(BIN)/python -m tools.phone $(MSLITE_PYTHON) $(CAMPAIGN)

bench: .venv/installed-dev build $(if $(filter file,$(origin PEERS_PYTHON)),build/bench/installed)
	$(BIN)/python -m benchmarks $(ONLY) --models $(MODELS) --peers-python $(PEERS_PYTHON) \
	  $(addprefix --mslite-python=,$(MSLITE_PYTHON))
	$(PEERS_PYTHON) -m benchmarks.report

lint: .venv/installed-dev build $(NODE_MODULES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	CFLAGS="$(WARNINGS) $(SMALL_FRAMES)" $(BIN)/python -c "$$BUILD" build/lint/ohai build/lint
	$(CC) $(WARNINGS) -fsyntax-only -Iinclude -I. $(C_PROGRAMS)
ifdef NODE_MODULES
	@# Biome knows ArkTS only by the name of TypeScript.
	rm -rf build/lint/*.ts
	for file in $(filter %.ets,$(SOURCES)); do cp $$file build/lint/$${file##*/}.ts; done
	$(BIOME)
endif

format: .venv/installed-dev $(NODE_MODULES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(C_FILES)
	$(if $(NODE_MODULES),$(BIOME) --write)

docs: build
	$(BIN)/python scripts/operator_table.py > build/operators.md
	mv build/operators.md docs/

dist: .venv/installed-dev
	$(BIN)/python -m build

clean:
	rm -rf build dist src/*.egg-info src/ohai/*.so src/ohai/include src/ohai/lib

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

build/bench/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv build/bench/peers
	$(PEERS_PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	$(PEERS_PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps ncnn pnnx
	@touch $@
