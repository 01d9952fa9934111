# `make lint` checks all C, C++ and Python; `make lint FILES='a.c some/folder'` checks just those.

FILES ?= $(wildcard bench core examples src tests tools/check_layers.py setup.py)
LINTED := $(shell find $(FILES) -type f -not -path '*/torch_ingot/lib/*')
NATIVE_FILES := $(filter %.c %.h %.cpp %.hpp,$(LINTED))
PYTHON_FILES := $(filter %.py %.pyi,$(LINTED))
TYPED_FILES := $(filter src/% bench/% examples/% tools/%,$(PYTHON_FILES))

# One stamp for each source that passed clang-tidy. Headers are checked where they are included.
CPP_FILES := $(sort $(filter %.cpp,$(NATIVE_FILES)))
TIDIED := $(if $(CPP_FILES),lint-cpp) $(patsubst %,$(BUILD)/%.tidy,$(filter %.c,$(NATIVE_FILES)))
TIDY_INPUTS := .clang-tidy $(shell find $(wildcard bench core src tests) -name '*.h' -o -name '*.hpp')
TORCH_HEADERS = $(shell "$(VENV)/bin/python" -c \
	'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')/include

.PHONY: lint lint-layers lint-format lint-python lint-tidy lint-cpp
lint: $(LINTERS_READY)
	@$(MAKE) $(IN_PARALLEL) --keep-going lint-layers lint-format lint-python lint-tidy

lint-layers:
	@$(PYTHON) tools/check_layers.py core

lint-format:
	$(if $(NATIVE_FILES),@"$(VENV)/bin/clang-format" --dry-run --Werror $(NATIVE_FILES))

lint-python:
	$(if $(PYTHON_FILES),@"$(VENV)/bin/ruff" check $(PYTHON_FILES))
	$(if $(PYTHON_FILES),@"$(VENV)/bin/ruff" format --check $(PYTHON_FILES))
	$(if $(TYPED_FILES),@"$(VENV)/bin/mypy" $(TYPED_FILES))

lint-tidy: $(TIDIED)

# Checks the first prerequisite, compiled with the flags $1 and the target's own TIDY_FLAGS.
define tidy
@echo clang-tidy $<
@"$(VENV)/bin/clang-tidy" --quiet $< -- $1 $(TIDY_FLAGS)
@mkdir -p $(@D) && touch $@
endef

$(BUILD)/%.c.tidy: %.c $(TIDY_INPUTS) | $(EMBEDS)
	$(call tidy,$(CORE_FLAGS) $(ISA_FLAGS))

# The binding is checked as it is built, in one unit: PyTorch's headers take 25 s each time.
# Under this name, the analyzer looks into the files that the unit includes.
CPP_UNIT := $(BUILD)/UnifiedSource.cpp

lint-cpp:
	@echo clang-tidy $(notdir $(CPP_FILES))
	@mkdir -p $(BUILD)
	@printf '#include "%s" // NOLINT(bugprone-suspicious-include)\n' $(CPP_FILES) >$(CPP_UNIT)
	@"$(VENV)/bin/clang-tidy" --quiet --config-file=.clang-tidy $(CPP_UNIT) -- -std=c++20 -Wall -Wextra \
		-DAT_PER_OPERATOR_HEADERS -I. -Icore/include -isystem "$(TORCH_HEADERS)"
