# Each target installs what it needs into .venv. Python 3.11 or later and make are enough.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-jax test-torch test-platforms fuzz lint docs bench gpu-check demo-from-wheel

demo: .venv/has-demo
	$(BIN)/python examples/digits.py

test: .venv/has-test
	$(BIN)/pytest -n auto --dist worksteal -q --ignore=tests/jax --ignore=tests/torch

test-slow: .venv/has-test
	$(BIN)/pytest -m slow -q

test-jax:
	$(PYTHON) -m tests.platforms jax-oldest jax-newest

# PyTorch is large, so it has an environment of its own. TORCH may name a release or a wheel.
TORCH ?= torch
test-torch: .venv/torch/ready
	.venv/torch/bin/pytest tests/torch -q

# For example, TARGETS="windows minimum" or TARGETS="--quick 3.15". The interpreters are kept in
# PLATFORMS_DIR, or else in .platforms_cache. docs/platforms.md lists the targets.
test-platforms:
	$(PYTHON) -m tests.platforms $(TARGETS)

# For example, make fuzz FUZZ="--minutes 60 --programs 1000000"
fuzz: .venv/has-test
	$(BIN)/python -m tests.fuzz $(FUZZ)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p funcarr
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict

# Those with --json rewrite the figures that docs/performance.md draws.
bench: .venv/has-bench .venv/libraries/ready
	$(BIN)/python benchmarks/race.py --json docs/race.json
	$(BIN)/python benchmarks/race.py --programs benchmarks/more_programs.py --json docs/race_more.json
	$(BIN)/python benchmarks/eager.py
	$(BIN)/python benchmarks/eager_checked.py
	$(BIN)/python benchmarks/targets.py
	$(BIN)/python benchmarks/first_call.py
	$(BIN)/python benchmarks/first_call.py --again
	$(BIN)/python benchmarks/deep.py --json docs/deep.json
	$(BIN)/python benchmarks/parallelism.py
	$(BIN)/python benchmarks/ode.py
	$(BIN)/python benchmarks/sparse.py
	.venv/libraries/bin/python benchmarks/stiff.py
	.venv/libraries/bin/python benchmarks/libraries.py
	.venv/libraries/bin/python benchmarks/libraries.py --whole
	.venv/libraries/bin/python benchmarks/jax_calls.py

# This installs nothing, since GPU machines are often offline: docs/gpu.md says what $(PYTHON) needs.
gpu-check:
	$(PYTHON) -m tests.gpu

# The wheel is built from the sdist, and run outside the checkout with only what it declares.
demo-from-wheel: .venv/has-package
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . > "$$scratch/log" || { cat "$$scratch/log"; exit 1; }; \
	$(BIN)/python -m venv "$$scratch/venv"; \
	cp examples/digits.py "$$scratch"; \
	cd "$$scratch"; \
	venv/bin/pip install --quiet --disable-pip-version-check "$$(echo funcarr-*.whl)[demo]"; \
	venv/bin/python digits.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("funcarr needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

# The libraries that are timed pin their JAX and NumPy, so they too stay out of the main environment.
.venv/libraries/ready: PACKAGES = --requirement benchmarks/libraries.txt casadi==3.8.2
.venv/libraries/ready: benchmarks/libraries.txt
.venv/torch/ready: PACKAGES = pytest '$(TORCH)'
.venv/libraries/ready .venv/torch/ready: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable . $(PACKAGES)
	@touch $@
