# Builds libingot and its C tests. Needs only a C11 compiler and POSIX tools.

BUILD ?= build
CFLAGS ?= -O2 -g
TARGET := $(shell $(CC) -dumpmachine)
SHARED_SUFFIX := $(if $(findstring apple,$(TARGET))$(findstring macos,$(TARGET)),dylib,so)
LIBRARY := $(BUILD)/libingot.$(SHARED_SUFFIX)

# Both CPU tiers must round alike, so nothing is contracted into an FMA. See core/backends/cpu/toolchain.c.
MATH_FLAGS := -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv -fno-strict-aliasing
# Linked with one of these, the library would make its host flush denormals.
FAST_MATH := -Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math \
	-ffinite-math-only -fno-signed-zeros -fsingle-precision-constant -mfpmath=387 -mdaz-ftz
# Only where it is needed, since a variable that is overridden no longer reaches the tests.
$(foreach name,CC CFLAGS LDFLAGS,$(if $(filter $(FAST_MATH),$($(name))), \
	$(eval override $(name) := $$(filter-out $$(FAST_MATH),$$($(name))))))
CORE_FLAGS := -std=c11 -D_GNU_SOURCE -D_DARWIN_C_SOURCE -Icore -Icore/include -I$(BUILD)/embed \
	-fPIC -fvisibility=hidden -pthread -Wall -Wextra -Wshadow -Wno-psabi $(MATH_FLAGS)
CORE_LIBS := -pthread -lm -ldl

FINISHER_MAIN := core/backends/cpu/ingot-finish
CORE_SOURCES := $(filter-out $(FINISHER_MAIN).c,$(wildcard core/*/*.c core/*/*/*.c core/*/*/*/*.c))
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o)

ifneq ($(findstring x86_64,$(TARGET)),)
$(BUILD)/%_avx2.o $(BUILD)/%_avx2.c.tidy: ISA_FLAGS := -mavx2 -mfma -mf16c
$(BUILD)/%_avx512.o $(BUILD)/%_avx512.c.tidy: ISA_FLAGS := \
	-mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl
endif

# Text that the library hands to compilers at run time. core/X is included as "X.inc", a list of
# bytes, without its own quoted includes.
EMBEDDED := $(wildcard core/backends/cpu/simd/*.h core/backends/*/prelude/*) \
	core/nodes/resample_methods.h
EMBEDS := $(EMBEDDED:core/%=$(BUILD)/embed/%.inc)

$(BUILD)/embed/%.inc: core/%
	@mkdir -p $(@D)
	@grep -v '^#include "' $< | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/%.o: %.c | $(EMBEDS)
	@mkdir -p $(@D)
	$(CC) $(CORE_FLAGS) $(ISA_FLAGS) $(CFLAGS) $(MATH_FLAGS) -MMD -MP -c $< -o $@

# Otherwise a program linked against the library would look for it in the build folder.
NAME_FLAGS_dylib := -Wl,-install_name,@rpath/libingot.dylib

$(LIBRARY): $(CORE_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(NAME_FLAGS_$(SHARED_SUFFIX)) -shared $^ -o $@ $(CORE_LIBS)

# Each tests/c/test_*.c is a program. The other files there are linked into all of them.
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/c/test_*.c))
C_TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/c/test_%,$(wildcard tests/c/*.c)))

$(BUILD)/core.a: $(CORE_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

$(C_TESTS): %: %.o $(C_TEST_SUPPORT) $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

# libingot looks for ingot-finish beside itself.
FINISHER := $(BUILD)/ingot-finish

$(FINISHER): $(BUILD)/$(FINISHER_MAIN).o $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

.PHONY: library test-c test-threads
library: $(LIBRARY) $(FINISHER)

test-c: $(C_TESTS)
test-threads: $(addprefix $(BUILD)/tests/c/test_,compiler threads)

# RUNNER is for an emulator.
test-c test-threads:
	@for test in $^; do echo $$test; \
		INGOT_CACHE_DIR="$(abspath $(BUILD))/cache" $(RUNNER) $$test || exit 1; done

.SECONDARY: $(EMBEDS)
-include $(CORE_OBJECTS:.o=.d) $(BUILD)/$(FINISHER_MAIN).d $(C_TESTS:=.d) $(C_TEST_SUPPORT:.o=.d)
