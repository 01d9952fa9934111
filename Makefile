# The entry points. The parts are in mk: core.mk builds the C library, python.mk the environments.

.DEFAULT_GOAL := all
include mk/core.mk mk/python.mk mk/lint.mk

PACKAGE := src/torch_ingot
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# A make that was given -j shares its own job slots.
IN_PARALLEL = --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all built test test-python test-redirected test-apps sanitize demo apps ci clean
all: $(PACKAGE)/lib/$(notdir $(LIBRARY)) $(PACKAGE)/lib/ingot.h $(PACKAGE)/lib/ingot-finish

# Copied by rename, because a running process may have the old library mapped.
$(PACKAGE)/lib/libingot.%: $(BUILD)/libingot.%
	@mkdir -p $(@D)
	cp $< $@.new && mv $@.new $@

$(PACKAGE)/lib/ingot-finish: $(FINISHER)
	@mkdir -p $(@D)
	cp $< $@.new && mv $@.new $@

$(PACKAGE)/lib/ingot.h: core/include/ingot.h
	@mkdir -p $(@D)
	cp $< $@

built: all $(VENV_READY)
	$(IN_VENV) python -m torch_ingot build

test: test-c test-python test-redirected

# Ends a pytest command. Python's report of a crash is so long that a log's tail has no test's name.
NAMING_A_CRASH = --running=$(BUILD)/$@.running \
	|| { status=$$?; [ $$status -le 128 ] || cat $(BUILD)/$@.running; exit $$status; }

test-python: built
	$(IN_VENV) python -m pytest $(PYTEST_FLAGS) $(NAMING_A_CRASH)

REDIRECTED_TESTS := python -m torch_ingot run -m pytest tests/redirected

test-redirected: built
	$(IN_VENV) $(REDIRECTED_TESTS) $(NAMING_A_CRASH)

.PHONY: apps-core apps-ludwig test-ludwig
apps: apps-core apps-ludwig

apps-core: all $(APPS_READY)
	$(IN_APPS) python -m torch_ingot build

apps-ludwig: all $(LUDWIG_READY)
	$(IN_LUDWIG) python -m torch_ingot build

test-apps: apps-core
	$(IN_APPS) $(REDIRECTED_TESTS)/test_applications.py tests/redirected/test_batch_size_search.py

test-ludwig: apps-ludwig
	$(IN_LUDWIG) $(REDIRECTED_TESTS)/test_ludwig.py

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

sanitize:
	$(MAKE) $(IN_PARALLEL) test-c test-gpu-memory BUILD=$(BUILD)/sanitize CFLAGS='-O1 -g1 $(SANITIZERS)'
	$(MAKE) $(IN_PARALLEL) test-threads BUILD=$(BUILD)/tsan CFLAGS='-O1 -g1 -fsanitize=thread'

demo: built
	$(IN_VENV) python -m torch_ingot run --compare examples/train_digits.py

# Checks that only CI runs. Other makefiles add prerequisites to it.
ci: test-apps

clean:
	rm -rf $(BUILD) dist $(PACKAGE)/lib .mypy_cache .pytest_cache .ruff_cache

include mk/conformance.mk
-include mk/gpu.mk mk/metal.mk mk/simulator.mk bench/bench.mk mk/package.mk

# What several of CI's checks need, made first so that no two of them make it at once.
.PHONY: ci-prepare environments
ci-prepare: environments $(C_TESTS) $(GPU_TESTS) metal-harness simulator

# One after the other, since each installation writes the package's metadata.
environments: all
	$(MAKE) built $(LINTERS_READY)
	$(MAKE) apps-core
