# The GPU engines: their self-test program, tests and benchmark. See docs/internals/gpu.md.

# libingot looks for ingot-probe beside itself, and so beside any program that it is linked into.
PROBE := $(BUILD)/ingot-probe
PROBE_COPIES := $(addsuffix /ingot-probe,$(PACKAGE)/lib $(BUILD)/tests/gpu $(BUILD)/bench/gpu)

$(PROBE): $(BUILD)/core/ingot-probe.o $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

$(PROBE_COPIES): $(PROBE)
	@mkdir -p $(@D)
	cp $< $@.new && mv $@.new $@

library: $(PROBE)
all: $(PACKAGE)/lib/ingot-probe

# Each tests/gpu/test_*.c is a program, which tests the engine that INGOT_ENGINE names.
GPU_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/gpu/test_*.c))
GPU_TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/gpu/test_%,$(wildcard tests/gpu/*.c))) \
	$(BUILD)/tests/c/folders.o

$(GPU_TESTS): %: %.o $(GPU_TEST_SUPPORT) $(BUILD)/core.a | $(BUILD)/tests/gpu/ingot-probe
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

# It defines some of OpenCL's functions, for the driver to find.
$(BUILD)/tests/gpu/test_opencl_events: LDFLAGS += -rdynamic

-include $(BUILD)/core/ingot-probe.d $(GPU_TESTS:=.d) $(GPU_TEST_SUPPORT:.o=.d)

# For each engine, test-ENGINE is core-on-ENGINE, the programs above, and three Python suites.
# Every new kernel waits for a compiler, so a share such as 1/4 runs a fixed part of a suite.
# WHOLE=1 runs all of each.
GPU_ENGINES := opencl metal
on_each_engine = $(GPU_ENGINES:%=$1-on-%)
SUITES := conformance core programs lowerings

CONFORMANCE_SHARE = 1/1
LOWERINGS_SHARE = 1/1
PROGRAM_COUNT = 100
ifndef WHOLE
%-on-opencl: CONFORMANCE_SHARE = 2/32
%-on-opencl: LOWERINGS_CHOICE = -m representative
%-on-opencl: PROGRAM_COUNT = 8
endif

WITH_TEST_CACHE = INGOT_CACHE_DIR="$(abspath $(BUILD))/cache"

# PoCL builds twice as fast without its optimiser, which the C tests leave on.
ON_ENGINE = INGOT_ENGINE=$* INGOT_TIER=interpreter OMP_WAIT_POLICY=passive
PYTHON_ON_ENGINE = $(IN_VENV) PYTHONPATH="$(CURDIR)/src:$(CURDIR)/tests" $(ON_ENGINE) \
	POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable $(RUNNER) python
C_ON_ENGINE = $(ON_ENGINE) $(WITH_TEST_CACHE) $(RUNNER)
OPENING_TEST := $(BUILD)/tests/gpu/test_opening
UNLESS_ABSENT = $(C_ON_ENGINE) $(OPENING_TEST) | grep SKIPPED ||

.PHONY: test-gpu $(GPU_ENGINES:%=test-%) $(foreach suite,$(SUITES),$(call on_each_engine,$(suite)))
test: test-gpu
test-gpu: built
	$(MAKE) $(IN_PARALLEL) $(GPU_ENGINES:%=test-%)

$(GPU_ENGINES:%=test-%): test-%: $(addsuffix -on-%,$(SUITES))

$(call on_each_engine,core): core-on-%: $(GPU_TESTS)
	@for test in $(GPU_TESTS); do echo $*: $$test; $(C_ON_ENGINE) $$test || exit 1; done

$(call on_each_engine,conformance): conformance-on-%: built $(OPENING_TEST)
	@$(UNLESS_ABSENT) $(PYTHON_ON_ENGINE) -m pytest -q -p gpu.on_engine tests/conformance \
		--share $(CONFORMANCE_SHARE) $(PYTEST_FLAGS) $(NAMING_A_CRASH)

$(call on_each_engine,lowerings): lowerings-on-%: built $(OPENING_TEST)
	@$(UNLESS_ABSENT) $(PYTHON_ON_ENGINE) -m pytest -q -p gpu.on_engine tests/test_lowerings.py \
		tests/gpu/test_late_errors.py \
		--share $(LOWERINGS_SHARE) $(LOWERINGS_CHOICE) $(PYTEST_FLAGS) $(NAMING_A_CRASH)

$(call on_each_engine,programs): programs-on-%: built $(OPENING_TEST)
	@echo $*: $(PROGRAM_COUNT) random programs
	@$(UNLESS_ABSENT) $(PYTHON_ON_ENGINE) -m random_programs 0 $(PROGRAM_COUNT) >/dev/null

# Checks that only CI runs, side by side. metal.mk adds to them.
.PHONY: ci-gpu gpu-checks
ci: ci-gpu
ci-gpu: $(VENV_READY)
	$(MAKE) $(IN_PARALLEL) gpu-checks

# The part that `make sanitize` runs.
.PHONY: test-gpu-memory
test-gpu-memory: $(addprefix $(BUILD)/tests/gpu/test_,allocations checks recovery residency waiting)
	@for test in $^; do echo $$test; $(WITH_TEST_CACHE) \
		LSAN_OPTIONS=suppressions=tests/gpu/driver_leaks.txt:print_suppressions=0 $$test || exit 1; done

# Oclgrind exits with 0 whatever it finds, so its log must be empty.
OCLGRIND_TESTS := $(addprefix $(BUILD)/tests/gpu/test_,kernels scatter matmul convolution attention \
	sort scan resample)

.PHONY: test-oclgrind
gpu-checks: test-oclgrind
test-oclgrind: $(OCLGRIND_TESTS)
	@$(WITH_TEST_CACHE) tests/gpu/oclgrind.sh $^

GPU_BENCH := $(BUILD)/bench/gpu/kernels

$(GPU_BENCH): %: %.o $(BUILD)/core.a | $(BUILD)/bench/gpu/ingot-probe
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ $(CORE_LIBS)

.PHONY: bench-gpu
bench: bench-gpu
bench-gpu: $(GPU_BENCH) $(VENV_READY)
	$(IN_VENV) python bench/gpu/versus.py $<
