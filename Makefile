# Each target installs what it needs into .venv. Python 3.11 or later and make are enough.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-jax test-torch test-platforms fuzz lint docs bench gpu-check demo-from-wheel

demo: .venv/has-demo
	$(BIN)/python examples/digits.py

test: .venv/has-test
	$(BIN)/pytest -n auto --dist worksteal -q --ignore=tests/jax --ignore=tests/torch

test-slow: .venv/has-test
	$(BIN)/pytest -m "slow and not gpu" -q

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

# Each part can be run alone. It writes JSON into docs/figures, and draws the manual's tables from it.
RACES := programs applied_programs more_programs hard_programs
NATIVE_RACES := $(RACES:%=bench-%)
AVX2_RACES := $(RACES:%=bench-%-avx2)
SWEEPS := bench-sweep-jit bench-sweep-grad bench-sweep-vmap
BENCHES := $(NATIVE_RACES) bench-untuned $(AVX2_RACES) bench-libraries bench-deep bench-deep-avx2 \
	bench-onnx bench-eager bench-solvers bench-compiling $(SWEEPS) bench-sweep-eager
.PHONY: $(BENCHES) bench-race bench-avx2 bench-sweep
.NOTPARALLEL:

bench: $(BENCHES)
bench-race: $(NATIVE_RACES)
bench-avx2: $(AVX2_RACES) bench-deep-avx2
bench-sweep: $(SWEEPS) bench-sweep-eager
$(BENCHES): .venv/bench/ready

# OpenBLAS chooses its own kernels, and nothing comes from an earlier run's cache.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE FUNCARR_CACHE_DIR=
AVX2 := FUNCARR_CPU=haswell:avx,avx2,fma XLA_FLAGS=--xla_cpu_max_isa=AVX2
AVX2_PEERS := OPENBLAS_CORETYPE=Haswell ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 \
	MKL_ENABLE_INSTRUCTIONS=AVX2
FIGURES := docs/figures
BENCH := .venv/bench/bin/python
LIBRARIES := .venv/libraries/bin/python
RACE := $(BENCH) benchmarks/race.py
THRICE := $(BENCH) benchmarks/thrice.py
OLDER_JAX := --peer .venv/older-jax/bin/python
RECORD := $(TIMED) $(BENCH) benchmarks/record.py
SWEEP := $(TIMED) taskset --cpu-list 0 $(BENCH) benchmarks/sweep.py
DRAW := $(BENCH) benchmarks/tables.py

$(NATIVE_RACES): bench-%: .venv/older-jax/ready
	$(TIMED) $(THRICE) $(FIGURES)/$*.json $(RACE) $(OLDER_JAX) --programs benchmarks/$*.py
	$(DRAW)

# The older JAX cannot be held to AVX2.
$(AVX2_RACES): bench-%-avx2:
	$(TIMED) $(AVX2) $(THRICE) $(FIGURES)/$*_avx2.json $(RACE) --programs benchmarks/$*.py
	$(DRAW)

# This commit is the last before the applied programs were written.
UNTUNED := c5dd89a
bench-untuned: .venv/older-jax/ready
	mkdir -p .venv/untuned
	git archive $(UNTUNED) funcarr primitives transforms | tar -x -C .venv/untuned
	$(TIMED) PYTHONPATH=.venv/untuned $(THRICE) $(FIGURES)/applied_programs_untuned.json \
		$(RACE) $(OLDER_JAX) --programs benchmarks/applied_programs.py
	$(DRAW)

bench-libraries: .venv/libraries/ready
	$(TIMED) $(LIBRARIES) benchmarks/libraries.py --json $(FIGURES)/libraries.json
	$(TIMED) $(LIBRARIES) benchmarks/libraries.py --whole --json $(FIGURES)/jobs.json
	$(RECORD) $(FIGURES)/jax_calls.json $(LIBRARIES) benchmarks/jax_calls.py
	$(DRAW)

bench-deep:
	$(TIMED) $(BENCH) benchmarks/deep.py --json $(FIGURES)/deep.json
	$(RECORD) $(FIGURES)/parallelism.json $(BENCH) benchmarks/parallelism.py
	$(DRAW)

bench-deep-avx2:
	$(TIMED) $(AVX2) $(AVX2_PEERS) $(BENCH) benchmarks/deep.py --libs torch,numpy \
		--json $(FIGURES)/deep_avx2.json
	$(DRAW)

bench-onnx: .venv/libraries/ready
	$(RECORD) $(FIGURES)/onnx_encoder.json $(LIBRARIES) benchmarks/onnx_encoder.py
	$(DRAW)

bench-eager:
	$(RECORD) $(FIGURES)/eager.json $(BENCH) benchmarks/eager.py
	$(RECORD) $(FIGURES)/eager_checked.json $(BENCH) benchmarks/eager_checked.py
	$(RECORD) $(FIGURES)/eager_autograd.json $(BENCH) benchmarks/eager.py \
		--libs funcarr.autograd,autograd
	$(DRAW)

bench-solvers: .venv/libraries/ready
	$(RECORD) $(FIGURES)/ode.json $(BENCH) benchmarks/ode.py
	$(RECORD) $(FIGURES)/stiff.json $(LIBRARIES) benchmarks/stiff.py
	$(RECORD) $(FIGURES)/sparse.json $(BENCH) benchmarks/sparse.py
	$(DRAW)

bench-compiling:
	$(RECORD) $(FIGURES)/first_call_again.json $(BENCH) benchmarks/first_call.py --again
	$(RECORD) $(FIGURES)/first_call.json $(BENCH) benchmarks/first_call.py
	$(RECORD) $(FIGURES)/growth.json $(BENCH) benchmarks/targets.py compile
	$(RECORD) $(FIGURES)/memory.json $(BENCH) benchmarks/targets.py memory
	$(RECORD) $(FIGURES)/sharing.json $(BENCH) benchmarks/targets.py sharing
	$(DRAW)

bench-sweep-jit: WAY = jit
bench-sweep-grad: WAY = jit(grad)
bench-sweep-vmap: WAY = jit(vmap)
$(SWEEPS): bench-sweep-%:
	$(SWEEP) '*.*' --ways '$(WAY)' --sizes large --dtypes float64 --json $(FIGURES)/sweep_$*_float64.json
	$(SWEEP) '*.*' --ways '$(WAY)' --sizes large --dtypes float32 --json $(FIGURES)/sweep_$*_float32.json
	$(DRAW)

bench-sweep-eager:
	$(SWEEP) '*.*' --ways eager --dtypes float64 --no-jax --json $(FIGURES)/sweep_eager.json
	$(SWEEP) save import --json $(FIGURES)/sweep_others.json
	$(DRAW)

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

# The peers stay out of the main environment: libraries pin their JAX and NumPy, and PyTorch brings
# CUDA bindings that the tests' CuPy cannot use.
.venv/bench/ready: PACKAGES = --editable '.[bench,safetensors]' jax==0.10.2 torch==2.13.0
.venv/libraries/ready: PACKAGES = --requirement benchmarks/libraries.txt casadi==3.8.2 \
	huggingface-hub onnx onnxruntime
.venv/libraries/ready: benchmarks/libraries.txt
.venv/older-jax/ready: PACKAGES = jax==0.4.31 jaxlib==0.4.31
.venv/torch/ready: PACKAGES = pytest '$(TORCH)'
.venv/bench/ready .venv/libraries/ready .venv/older-jax/ready .venv/torch/ready: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable . $(PACKAGES)
	@touch $@
