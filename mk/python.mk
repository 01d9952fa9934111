# The Python environments. One named by VENV=, APPS_VENV= or LUDWIG_VENV= is used as it is.

PYTHON ?= python3
# The release that ingot is developed against. Where pip can see a CPU build, it prefers that one.
TORCH ?= torch==2.13.0

ifeq ($(origin VENV),undefined)
VENV := .venv
VENV_READY := $(VENV)/.has-test
LINTERS_READY := $(VENV)/.has-lint
endif

ifeq ($(origin APPS_VENV),undefined)
APPS_VENV := .venv-apps
APPS_READY := $(APPS_VENV)/.has-apps
endif

ifeq ($(origin LUDWIG_VENV),undefined)
LUDWIG_VENV := .venv-ludwig
LUDWIG_READY := $(LUDWIG_VENV)/.has-ludwig
endif

# Unlike abspath, this takes a path with spaces for one path.
absolute = $(if $(filter /%,$(firstword $1)),$1,$(CURDIR)/$1)
activate = PATH="$(call absolute,$1)/bin:$$PATH" PYTHONPATH="$(CURDIR)/src"
IN_VENV := $(call activate,$(VENV))
IN_APPS := $(call activate,$(APPS_VENV))
IN_LUDWIG := $(call activate,$(LUDWIG_VENV))

# Makes the environment that holds the target, with the extras $1 of pyproject.toml.
define install
test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
$(@D)/bin/python -m pip install '$(TORCH)' --editable '.[$1]'
@touch $@
endef

# Installing runs make, so the library comes first, or two makes might build it at once.
.venv/.has-test: pyproject.toml | all
	$(call install,test)

.venv/.has-lint: .venv/.has-test
	$(call install,lint)

APPS_EXTRAS := test,apps
.venv-apps/.has-apps: pyproject.toml | all
	$(call install,$(APPS_EXTRAS))

# Ludwig needs Python 3.12, and both it and SATURN import torchvision, which must match PyTorch's
# build. conda-forge has all three for the CPU; on Linux, PyPI's come with gigabytes of CUDA.
MICROMAMBA ?= $(shell command -v micromamba)
LUDWIG_PYTHON ?= $(shell for python in $(PYTHON) python3.12 python3.13; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
FROM_CONDA_FORGE = $(MICROMAMBA) create --yes --prefix "$(CURDIR)/.venv-ludwig" --override-channels \
	--channel conda-forge python=3.12 pip 'py$(subst ==,=,$(TORCH))=cpu*' torchvision
FROM_PYTHON = $(or $(LUDWIG_PYTHON),$(error Ludwig needs Python 3.12 or later: name one with \
	LUDWIG_PYTHON=, or install micromamba. `make apps-core` does without Ludwig)) -m venv .venv-ludwig

.venv-ludwig/bin/pip:
	$(if $(MICROMAMBA),$(FROM_CONDA_FORGE),$(FROM_PYTHON))

LUDWIG_EXTRAS := test,ludwig,saturn
.venv-ludwig/.has-packages: pyproject.toml | all .venv-ludwig/bin/pip
	$(call install,$(LUDWIG_EXTRAS))

# Ludwig imports torchaudio. On Linux, PyPI's has optional libraries that cannot load without CUDA.
.venv-ludwig/.has-ludwig: .venv-ludwig/.has-packages
	$(@D)/bin/python -c 'import torchaudio' 2>/dev/null \
		|| rm $(@D)/lib/python3.??/site-packages/torchaudio/lib/*.so
	@touch $@
