# `make bench`: ingot beside its baselines, as a table and a chart. See bench/README.md.

BASELINES ?= stock,tuned,compile
PAIRS ?= 3
BENCH_CASES ?= scvi scvi-large scanvi distmult transe rotate complex whisper whisper16
LUDWIG_CASES ?= tabular tabnet text lstm transformer bert saturn

LIMITS := $(BUILD)/bench/limits
RECORD := $(BUILD)/bench/record.jsonl
RECORDED := --baseline $(BASELINES) --record $(RECORD)
COMPARE := $(IN_VENV) python bench/compare.py $(RECORDED) --pairs $(PAIRS) --if-present \
	$(if $(SATURN),--saturn "$(SATURN)")

$(LIMITS): bench/limits.c
	@mkdir -p $(@D)
	$(CC) -O3 $(if $(findstring x86_64,$(TARGET)),-march=native) -pthread $< -o $@

# A case that fails is reported, and fails the target, only after the others have run.
.PHONY: bench
bench: built $(LIMITS)
	@rm -f $(RECORD); status=0; \
	$(IN_VENV) python bench/micro.py $(RECORDED) --limits $(LIMITS) || status=1; \
	$(IN_VENV) python bench/planning.py || status=1; \
	$(IN_VENV) python bench/sweep.py || status=1; \
	$(IN_VENV) python bench/field.py --record $(RECORD) --pairs $(PAIRS) $(FIELD_CASES) \
		$(foreach venv,APPS_VENV LUDWIG_VENV VENV,--python "$($(venv))/bin/python") || status=1; \
	$(if $(BENCH_CASES),$(COMPARE) $(BENCH_CASES) --python "$(APPS_VENV)/bin/python" || status=1;) \
	$(if $(LUDWIG_CASES),$(COMPARE) $(LUDWIG_CASES) --python "$(LUDWIG_VENV)/bin/python" || status=1;) \
	$(IN_VENV) python bench/summary.py $(RECORD) $(BUILD)/bench/speed.svg && exit $$status
