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
  - Performance: performance.md
  - Tutorials:
      - Derivatives with grad: tutorials/grad.md
      - Batches with vmap: tutorials/vmap.md
      - jit and control flow: tutorials/jit.md
      - Fitting a curve: tutorials/curve.md
      - Fitting an ODE: tutorials/ode.md
      - Fitting stiff kinetics: tutorials/stiff.md
      - Training a network: tutorials/network.md
      - Hamiltonian Monte Carlo: tutorials/hmc.md
      - Sparse Jacobians: tutorials/sparse.md
      - Recovering a conductivity field: tutorials/conductivity.md
      - Finding a NaN: tutorials/nan.md
      - Adding a primitive: tutorials/primitive.md
  - Manual:
      - Promises: promises.md
      - Debugging: debugging.md
      - Compiling and its cache: compiling.md
      - Custom rules, callbacks and memory: rules.md
      - NumPy functions: numpy.md
      - Special functions: special.md
      - Signals, images and geometry: signals.md
      - Equations and solvers: solvers.md
      - Sparse arrays: sparse_arrays.md
      - Sparse derivatives: sparse.md
      - High derivatives, and functions of matrices: taylor.md
      - Accuracy: accuracy.md
      - ONNX: onnx.md
      - GPUs: gpu.md
      - NumPy code and other libraries: ecosystem.md
      - Programs written for autograd: autograd.md
      - Optimisers: optimisers.md
      - Saving: saving.md
      - Many machines: distributed.md
      - Platforms: platforms.md
  - Internals:
      - Architecture: architecture.md
      - Contributing: contributing.md
      - Glossary: glossary.md
      - Masks: masks.md
      - The loop IR: loop_ir.md
      - The CPU's run time: runtime.md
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
