PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, and without bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-clusters lint docs benchmarks

run: .venv/installed
	$(BIN)/orchestrator submit studies/highdim_shift.yaml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# These need root, micromamba, and the Debian packages that .ci/run installs.
test-clusters: .venv/installed-dev .venv/gridengine .venv/seaweedfs
	$(BIN)/pytest --numprocesses 2 -m "slurm or namespaces or standins or bucket"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build
	@echo Open docs/_build/index.html

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks

# The pip that comes with Python 3.11 takes minutes to resolve the tests' packages.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv --upgrade-deps .venv
	$(BIN)/python -m pip install --quiet --prefer-binary --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --prefer-binary --editable ".[$*]"
	touch $@

# Only unpacked: an installation would start a cluster on this machine.
.venv/gridengine: | .venv/installed
	rm -rf $@.partial && mkdir $@.partial
	cd $@.partial && apt-get download -qq $(addprefix gridengine-,common client exec master)
	for package in $@.partial/*.deb; do dpkg-deb --extract $$package $@.partial || exit; done
	mv $@.partial $@

.venv/seaweedfs: | .venv/installed
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge seaweedfs
