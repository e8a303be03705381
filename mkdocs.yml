site_name: funcarr
site_description: Pure-functional arrays with grad, vmap and a native-code jit

theme:
  name: material
  font: false # no request to a font service
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Switch to light mode }

extra_css: [stylesheets/extra.css]
hooks: [docs/plots.py]

nav:
  - Home: index.md
  - Coming from JAX, autograd or NumPy: switching.md
  - Running JAX programs: jax.md
  - Tutorials:
      - Derivatives with grad: tutorials/grad.md
      - Batches with vmap: tutorials/vmap.md
      - jit and control flow: tutorials/jit.md
      - Speeding up a JAX program: tutorials/jax.md
      - From NumPy code to a compiled gradient: tutorials/numpy.md
      - Fitting a curve: tutorials/curve.md
      - Fitting an ODE: tutorials/ode.md
      - Fitting stiff kinetics: tutorials/stiff.md
      - Training a network: tutorials/network.md
      - Hamiltonian Monte Carlo: tutorials/hmc.md
      - Sparse Jacobians: tutorials/sparse.md
      - Recovering a conductivity field: tutorials/conductivity.md
      - A small language model: tutorials/transformer.md
      - Finding a NaN: tutorials/nan.md
      - Adding a primitive: tutorials/primitive.md
  - Transforms:
      - Promises: promises.md
      - Debugging: debugging.md
      - Pytrees: pytrees.md
      - Compiling and its cache: compiling.md
      - Custom derivatives: rules.md
      - Callbacks: callbacks.md
      - Saving memory: memory.md
      - Sparse derivatives: sparse.md
      - High derivatives: taylor.md
  - Functions:
      - NumPy functions: numpy.md
      - Special functions: special.md
      - Signals, images and geometry: signals.md
      - Functions of a matrix: matrix_functions.md
      - Sparse arrays: sparse_arrays.md
      - Differential equations: odes.md
      - Roots and linear systems: solvers.md
      - Optimisers: optimisers.md
      - Accuracy: accuracy.md
  - Other libraries and files:
      - Differences from JAX: differences.md
      - Mixing with JAX and PyTorch: bridges.md
      - Programs written for autograd: autograd.md
      - Plain NumPy code: numpy_code.md
      - Other libraries: ecosystem.md
      - ONNX: onnx.md
      - Saving to a file: saving.md
  - Hardware:
      - Platforms: platforms.md
      - GPUs: gpu.md
      - Many machines: distributed.md
  - Speed:
      - Performance: performance.md
      - Programs under jit: speed/jit.md
      - JAX's libraries: speed/libraries.md
      - Deep networks: speed/deep.md
      - Without jit: speed/eager.md
      - ODEs and sparse arrays: speed/solvers.md
      - Compiling and memory: speed/compiling.md
      - Single functions: speed/functions.md
  - Internals:
      - Architecture: architecture.md
      - Contributing: contributing.md
      - Glossary: glossary.md
      - Masks: masks.md
      - The loop IR: loop_ir.md
      - The CPU's run time: runtime.md
      - The bridge to JAX: jax_internals.md
      - Testing the compiler: testing.md
  - API:
      - funcarr: api/funcarr.md
      - funcarr.numpy: api/numpy.md
      - funcarr.lax: api/lax.md
      - funcarr.nn, ops, random: api/nn.md
      - funcarr.scipy: api/scipy.md
      - funcarr.image: api/image.md
      - funcarr.optim: api/optim.md
      - funcarr.example_libraries: api/examples.md
      - funcarr.jax, torch: api/jax.md
      - Primitives: primitives.md

exclude_docs: "*.py*"

validation:
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - markdown-exec
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/fence_examples.py, docs/tidy_reference.py]
            force_inspection: true # many functions, and lists of exports, are made at import
            filters: public # what `__all__` names
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            heading_level: 2
