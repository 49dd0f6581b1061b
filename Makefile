PYTHON ?= python3
BIN := .venv/bin
# More than the cores, since tests spend much of their time waiting.
WORKERS ?= 4

.PHONY: demo test test-fast test-slow lint setup check-agents check-cuda-image check-cocoindex-code check-published check-ray check-workflows benchmarks lock

demo: .venv/.run
	@$(BIN)/trufflebench demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

test-fast: .venv/.dev
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal -m fast $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.run

check-agents: .venv/.dev
	$(BIN)/pytest -m 'slow or not slow' tests/trials/test_programs.py $(ARGS)

check-cuda-image: .venv/.dev
	$(BIN)/pytest -m cuda_image

check-cocoindex-code: .venv/.dev
	$(BIN)/pytest -m cocoindex_code

# Needs actionlint and shellcheck, which conda-forge has.
check-workflows:
	actionlint examples/github/*.yml

check-published: .venv/.run
	@$(BIN)/python -m benchmarks.published $(ARGS)

# Ray asks clouds' metadata services and posts its usage, so it gets a network with only loopback.
check-ray: .venv-ray/.ray
	.venv-ray/bin/python -m tests.cluster.prepare
	unshare --net $$([ "$$(id -u)" = 0 ] || echo --map-current-user --keep-caps) \
	    sh -c 'ip link set lo up && exec .venv-ray/bin/pytest -m ray tests/cluster "$$@"' - $(ARGS)

benchmarks: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# pip is the stamp: a venv that fails halfway leaves a python, but no pip.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	    echo "error: $(PYTHON) is not Python 3.11 or later. Name one that is: make PYTHON=python3.11" >&2; \
	    exit 1; }
	@$(PYTHON) -m venv --clear .venv || { \
	    echo "error: cannot make .venv. On Debian and Ubuntu, install python3-venv and try again." >&2; \
	    exit 1; }

.venv/.run .venv/.dev: .venv/.%: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --require-hashes --requirement $<
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

.venv-ray/.ray: requirements/ray.txt pyproject.toml
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/python -m pip install --quiet --require-hashes --requirement $<
	.venv-ray/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# Needs uv.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(LOCK) pyproject.toml --group build --group dev --extra chat --extra parquet --extra semantic --output-file requirements/dev.txt
	$(LOCK) pyproject.toml --group build --extra chat --constraint requirements/dev.txt --output-file requirements/run.txt
	$(LOCK) pyproject.toml --group build --group dev --extra ray --constraint requirements/dev.txt --output-file requirements/ray.txt
	for recipe in runner/trufflebench/workloads/trials/agents/recipes/*/; do \
	    sed -n 's/^package = "\(.*\)"/\1/p' $$recipe/recipe.toml | $(LOCK) - --output-file $$recipe/lock.txt || exit 1; \
	done
