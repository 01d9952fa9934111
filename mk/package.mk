# Distributing ingot: the sdist and wheel, the C library on its own, and their tests.
# See docs/packaging.md.

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' src/torch_ingot/__init__.py)

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

# The library looks for its programs beside its own real file, so they all get a folder.
.PHONY: install uninstall
install: library
	install -d "$(DESTDIR)$(LIBDIR)/ingot" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 $(LIBRARY) $(PROBE) $(FINISHER) "$(DESTDIR)$(LIBDIR)/ingot"
	ln -sf ingot/$(notdir $(LIBRARY)) "$(DESTDIR)$(LIBDIR)"
	install -m 644 core/include/ingot.h "$(DESTDIR)$(INCLUDEDIR)"
	printf '%s\n' "libdir=$(LIBDIR)" "includedir=$(INCLUDEDIR)" '' 'Name: ingot' \
		'Description: A lazy, fusing tensor runtime' 'Version: $(VERSION)' \
		'Cflags: -I"$${includedir}"' 'Libs: -L"$${libdir}" -lingot' \
		>"$(DESTDIR)$(LIBDIR)/pkgconfig/ingot.pc"

uninstall:
	rm -f "$(DESTDIR)$(INCLUDEDIR)/ingot.h" "$(DESTDIR)$(LIBDIR)/pkgconfig/ingot.pc" \
		"$(DESTDIR)$(LIBDIR)/$(notdir $(LIBRARY))" \
		$(foreach file,$(notdir $(LIBRARY) $(PROBE) $(FINISHER)),"$(DESTDIR)$(LIBDIR)/ingot/$(file)")
	-rmdir "$(DESTDIR)$(LIBDIR)/ingot"

BUILDER := $(BUILD)/builder
$(BUILDER): | $(VENV_READY)
	"$(VENV)/bin/python" -m pip install --quiet --no-compile --target $@ build

# The wheel is built from the sdist, which shows that the sdist is complete.
.PHONY: dist
dist: | $(BUILDER)
	rm -rf dist
	PYTHONPATH=$(BUILDER) "$(VENV)/bin/python" -m build --outdir dist .

# On Linux, PyPI's is a CUDA build.
NEWER_TORCH ?= $(shell grep '^torch' requirements-newest.txt)
# Built from source, by a distribution.
CONDA_TORCH ?= pytorch=2.13.0=cpu*

.PHONY: test-package test-offline
ci: test-package
test-package: built dist
	INGOT_TEST_NEWER_TORCH='$(NEWER_TORCH)' $(IN_VENV) python -m pytest $(PYTEST_FLAGS) \
		tests/package/test_install.py tests/package/test_c_library.py

# Debian's clang is 14. Xcode 15 has the language of clang 15, and the library of LLVM 16.
AWKWARD := $(BUILD)/a folder, with spaces
LIKE_XCODE_15 ?= clang++-15 -nostdinc++ -isystem /usr/lib/llvm-16/include/c++/v1

.PHONY: test-toolchains
ci: test-toolchains
test-toolchains: $(VENV_READY)
	rm -rf "$(AWKWARD)" && mkdir -p "$(AWKWARD)"
	cp -R Makefile mk core src tests bench pyproject.toml "$(AWKWARD)"
	$(MAKE) --silent -C "$(AWKWARD)" all metal-harness CC=clang CFLAGS=-O0 BUILD=build
	printf '#include "%s"\n' $(wildcard src/torch_ingot/binding/*.cpp) | $(LIKE_XCODE_15) -xc++ - \
		-std=c++20 -fsyntax-only -DAT_PER_OPERATOR_HEADERS -I. -Icore/include -isystem "$(TORCH_HEADERS)"

CONDA_PREFIX_FOR_TEST ?= $(BUILD)/conda
$(CONDA_PREFIX_FOR_TEST):
	$(or $(MICROMAMBA),micromamba) create --yes --prefix "$(abspath $@)" --override-channels \
		--channel conda-forge '$(CONDA_TORCH)' pip setuptools scikit-learn tqdm

test-offline: dist | $(CONDA_PREFIX_FOR_TEST)
	tests/package/offline.sh "$(abspath $(CONDA_PREFIX_FOR_TEST))/bin/python" dist/*.tar.gz
