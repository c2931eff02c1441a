# A thin front for CMake. Targets that need more than the build first install missing packages.
#
#   make                              build, and leave ./dptlua
#   make run RANKS=2 ARGS="--lr 0.1"  train examples/resnet34.lua
#   make test ARGS="-R cli"           run the tests; ARGS go to CTest
#   make install PREFIX=/usr/local    install the command, the Lua module and the C library
#   make package                      make build/dptlua_VERSION_ARCH.deb
#   make check-packages               try the .deb, the rock and a prefix in a minimal Debian
#   make sanitize                     the same under ASan and UBSan
#   make fuzz                         fuzz the parsers briefly; ARGS go to libFuzzer
#   make bench                        compare with PyTorch
#   make bundle                       pack build/dptlua-bundle.tar.xz, for an offline GPU node
#   make reference                    write docs/reference.md from the annotations
#   make lint, make format, make clean

RANKS ?= 1
ARGS ?=
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-print-directory

# mpirun refuses to start as root, and without ssh even when all ranks are on this host.
MPIRUN = mpirun -np $(RANKS) --bind-to none --oversubscribe \
	$(if $(filter 0,$(shell id -u)),--allow-run-as-root) \
	$(if $(shell command -v ssh),,--mca plm_rsh_agent false)

define build-preset
	@cmake/packages.sh check-tools
	cmake --preset $(1) --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset $(1) --parallel $(JOBS) $(2)
endef

.PHONY: all run test install package check-packages sanitize fuzz bench bundle
.PHONY: reference lint format clean
.NOTPARALLEL:

all:
	$(call build-preset,release,--target dptlua_products)
	@ln -sfn build/release/dptlua dptlua

run:
	@cmake/packages.sh install build run
	@$(MAKE) all
	$(strip $(MPIRUN)) ./dptlua examples/resnet34.lua $(ARGS)

test:
	@cmake/packages.sh install build run test bundle
	$(call build-preset,release)
	@ln -sfn build/release/dptlua dptlua
	ctest --preset release --parallel $(JOBS) $(ARGS)

install: all
	cmake --install build/release --prefix "$(PREFIX)"

package:
	@cmake/packages.sh install build package
	@$(MAKE) all
	cd build/release && cpack
	mv build/release/dptlua_*.deb build

check-packages:
	@cmake/packages.sh install minimal-root
	tests/packages/run $(ARGS)

sanitize:
	@cmake/packages.sh install build run test
	$(call build-preset,sanitize)
	ctest --preset sanitize --parallel $(JOBS) $(ARGS)

fuzz:
	@cmake/packages.sh install build fuzz
	tests/fuzz/run $(ARGS)

bench:
	@cmake/packages.sh install build run bench
	@$(MAKE) all
	bench/run $(ARGS)

bundle:
	@cmake/packages.sh install build bundle
	@$(MAKE) all
	rm -rf build/dptlua-bundle
	bundle/stage build/release build/dptlua-bundle
	bundle/pack build/dptlua-bundle build/dptlua-bundle.tar.xz

reference: all
	./dptlua -e 'io.write(require "dptlua.help.reference"())' >build/reference.md
	mv build/reference.md docs/reference.md

lint:
	@.ci/lint

format:
	@.ci/lint format

clean:
	rm -rf build dptlua
