# PyTorch's own test suites on both tiers of the CPU engine. See docs/internals/ops.md.

LEDGERS := $(BUILD)/conformance
# For the dtypes other than float32, which always has every sample.
INTERPRETER_SAMPLES ?= --samples 24
# Every new kernel waits for the C compiler.
COMPILED_SAMPLES ?= --samples 1 --functional

# Runs the suites on the tier $1, with the pytest options $2.
conform = INGOT_ENGINE=cpu INGOT_TIER=$1 $(IN_VENV) python -m pytest -q tests/conformance \
	--all-dtypes --ledger=$(LEDGERS)/$1.jsonl $2 $(PYTEST_FLAGS)

.PHONY: conformance
conformance: built
	$(if $(filter --resume,$(PYTEST_FLAGS)),,rm -rf $(LEDGERS))
	@mkdir -p $(LEDGERS)
	$(call conform,interpreter,--exhaustive -k 'float32 or errors')
	$(call conform,interpreter,$(INTERPRETER_SAMPLES) --resume)
	$(call conform,compiled,$(COMPILED_SAMPLES) --lowered-in=$(LEDGERS)/interpreter.jsonl)
	$(IN_VENV) python tests/conformance/report.py docs/internals/ops.md \
		$(LEDGERS)/interpreter.jsonl $(LEDGERS)/compiled.jsonl
