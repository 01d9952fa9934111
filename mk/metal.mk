# The Metal engine's tests, and builds for Apple silicon made elsewhere.
# See docs/internals/metal.md.

METAL := $(BUILD)/metal
METAL_DRIVER_TEST := $(BUILD)/tests/metal/test_driver

$(METAL_DRIVER_TEST): %: %.o $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

-include $(METAL_DRIVER_TEST).d

# The harness. $(METAL)/run COMMAND runs a command with it in the place of Apple's libraries.

HARNESS := tests/metal/harness
define_string = -D$1="\"$2\""
HARNESS_FLAGS = -Wno-unused-parameter $(call define_string,HARNESS_TARGET,$(TARGET)) \
	$(call define_string,HARNESS_CACHE,$(abspath $(METAL))/kernels) \
	$(call define_string,HARNESS_COMPILER,$(abspath $(HARNESS))/compile.py) \
	$(call define_string,HARNESS_LINKER,$(shell $(CC) -print-prog-name=ld)) \
	$(call define_string,HARNESS_PYTHON,$(shell $(PYTHON) -c 'import sys; print(sys.executable)'))
$(BUILD)/$(HARNESS)/%.tidy: TIDY_FLAGS = $(HARNESS_FLAGS)

# Kernels get their math functions from the libm that this brings in.
$(METAL)/harness.so: $(wildcard $(HARNESS)/*.[ch]) mk/metal.mk
	@mkdir -p $(@D)
	$(CC) $(CORE_FLAGS) $(HARNESS_FLAGS) -O2 -g -shared $(filter %.c,$^) -o $@ \
		-Wl,--no-as-needed,-soname,$(@F) $(CORE_LIBS)

# dlopen looks among the names of loaded libraries before it looks on disk, so preloading an empty
# library that bears Apple's path leads the unchanged driver to the harness.
ALIASES := $(METAL)/libobjc.so $(METAL)/Metal.so $(METAL)/CoreGraphics.so \
	$(METAL)/MetalPerformanceShaders.so
APPLE_PATH = /System/Library/Frameworks/$*.framework/$*
$(METAL)/libobjc.so: APPLE_PATH := /usr/lib/libobjc.A.dylib

$(ALIASES): $(METAL)/%.so: $(METAL)/harness.so
	$(CC) -shared -nostdlib -Wl,--no-as-needed,-soname,$(APPLE_PATH) $< -o $@

# LD_PRELOAD splits at spaces, so it gets bare names and LD_LIBRARY_PATH gets the folder.
$(METAL)/run: $(ALIASES)
	printf '%s\n' '#!/bin/sh' \
		'export LD_LIBRARY_PATH="$$(cd "$${0%/*}" && pwd)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"' \
		'$(if $(EMULATOR),QEMU_SET_ENV=)LD_PRELOAD="$(^F)" exec $(EMULATOR) "$$@"' >$@
	chmod +x $@

# Kernels are cached by the hash of their source, so a change to their compiler empties the cache.
$(METAL)/kernels/.current: $(HARNESS)/compile.py $(HARNESS)/metal_stdlib
	rm -rf $(@D) && mkdir -p $(@D) && touch $@

.PHONY: metal-harness
metal-harness: $(METAL)/run $(METAL)/kernels/.current $(METAL_DRIVER_TEST)

# The tests: on a Mac's own GPU, and elsewhere on the harness.

.PHONY: test-metal-driver test-metal-reference lint-metal lint-workflows
gpu-checks: test-metal-reference lint-workflows
lint-python: lint-metal

ifeq ($(SHARED_SUFFIX),dylib)
test-metal: test-metal-driver
test-metal-driver: $(METAL_DRIVER_TEST)
	$<
else
test-metal-driver: metal-harness
	$(METAL)/run $(METAL_DRIVER_TEST)

# Without clang there is no harness, and the tests find no Metal.
ifneq ($(shell command -v clang),)
test-metal: test-metal-driver
$(SUITES:=-on-metal): metal-harness
$(SUITES:=-on-metal): RUNNER = $(METAL)/run
ifndef WHOLE
%-on-metal: CONFORMANCE_SHARE = 1/12
%-on-metal: LOWERINGS_SHARE = 1/30
%-on-metal: PROGRAM_COUNT = 20
endif
endif
endif

lint-metal:
	@$(PYTHON) tests/metal/lint_casts.py $(wildcard core/backends/metal/*.c)

ACTIONLINT := $(METAL)/actionlint/bin/actionlint
lint-workflows:
	@if command -v actionlint; then actionlint; elif command -v micromamba; then \
		test -x $(ACTIONLINT) || \
		micromamba create -q -y -p "$(abspath $(METAL))/actionlint" -c conda-forge actionlint; \
		$(ACTIONLINT); else echo "SKIPPED: the workflows' lint needs actionlint or micromamba"; fi

INSTALL_MACOS_WHEEL := "$(VENV)/bin/python" -m pip install --quiet --no-deps --no-compile \
	--only-binary :all: --platform macosx_14_0_arm64 --target

# Apple's metal-cpp headers come inside MLX's wheel. They are only read.
$(METAL)/reference: | $(VENV_READY)
	$(INSTALL_MACOS_WHEEL) $(METAL)/mlx mlx-metal==0.32.5
	mv $(METAL)/mlx/mlx/include/metal_cpp $@ && rm -r $(METAL)/mlx

test-metal-reference: $(METAL)/reference
	$(IN_VENV) python -m pytest -q tests/metal/test_reference.py

# Builds for arm64, made on any Linux machine.

.PHONY: cross-macos cross-binding test-arm64
gpu-checks: cross-macos test-arm64

# zig's C compiler brings macOS's C library headers, and no framework.
ZIG := $(METAL)/zig/ziglang/zig
$(ZIG): | $(VENV_READY)
	"$(VENV)/bin/python" -m pip install --quiet --no-compile --target $(METAL)/zig ziglang==0.17.1

FOR_MACOS := -target aarch64-macos.14.0
cross-macos: $(ZIG)
	$(MAKE) $(IN_PARALLEL) all PACKAGE=$(BUILD)/macos/package BUILD=$(BUILD)/macos \
		CC='$(ZIG) cc $(FOR_MACOS)' AR='$(ZIG) ar' CFLAGS='-O1 -Werror'
	$(PYTHON) tests/metal/check_mach_o.py $(BUILD)/macos/package/lib/libingot.dylib

$(METAL)/torch: | $(VENV_READY)
	$(INSTALL_MACOS_WHEEL) $@ '$(TORCH)'

# Stricter than the link on a Mac, in that every symbol must be found now. Python's get stubs.
cross-binding: cross-macos $(METAL)/torch
	printf '#include "%s"\n' $(wildcard $(PACKAGE)/binding/*.cpp) >$(BUILD)/macos/binding.cpp
	sed -n 's/);$$/) { __builtin_trap(); }/p' $(PACKAGE)/binding/python_api.h >>$(BUILD)/macos/binding.cpp
	$(ZIG) c++ $(FOR_MACOS) -std=c++20 -O0 -g0 -fno-sanitize=all -w -DAT_PER_OPERATOR_HEADERS \
		-I. -Icore/include -isystem $(METAL)/torch/torch/include -shared $(BUILD)/macos/binding.cpp \
		-L$(METAL)/torch/torch/lib -ltorch_cpu -lc10 $(BUILD)/macos/libingot.dylib \
		-o $(BUILD)/macos/binding.dylib

# CC reaches the tests too, so the compiled CPU tier builds its kernels for arm64.
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu
test-arm64:
	$(MAKE) $(IN_PARALLEL) test-c test-metal-driver BUILD=$(BUILD)/arm64 \
		CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CFLAGS=-O2 RUNNER='$(QEMU)' EMULATOR='$(QEMU)'
