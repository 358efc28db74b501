site_name: Secateur
strict: true
theme: readthedocs
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/
validation: { omitted_files: warn, anchors: warn, unrecognized_links: warn }
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true
            show_source: false
            show_bases: false
            show_root_toc_entry: false
            merge_init_into_class: true
            show_signature_annotations: false
            filters: ["!^_", "^__call__$"]
            members_order: source
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }

nav:
  - Start: [index.md, installing.md, getting-started.md, when-pruning-does-not-help.md, limits.md]
  - Solving: [solving.md, routes.md, pruning.md, real-streams.md, changing-structure.md, integer-programs.md, quadratic.md, pyomo.md, embedded-predictors.md, other-tools.md, selection.md]
  - Training: [estimator.md, training.md, methods.md, recourse.md, from-pyepo.md, graphs.md, satnet.md]
  - In production: [command-line.md, saving.md, clusters.md]
  - Writing plugins: [plugins.md, plugin-tutorial.md]
  - Backends:
      - plugins/highs/README.md
      - plugins/quadratic/README.md
      - plugins/networkx/README.md
      - plugins/exact/README.md
      - plugins/tsp/README.md
      - plugins/submodular/README.md
      - plugins/satnet/README.md
      - plugins/scip/README.md
      - plugins/pyomo/README.md
      - plugins/omlt/README.md
      - plugins/cvxpy/README.md
      - plugins/objects/README.md
      - plugins/qp/README.md
      - plugins/strings/README.md
  - Evidence:
      - benchmarks.md
      - studies/pruning.md
      - studies/methods.md
      - studies/relaxations.md
      - studies/mipaal.md
      - studies/transfer.md
      - studies/quadratic.md
      - studies/wind.md
      - studies/clusternet.md
  - Reference: [reference/core.md, reference/learn.md, reference/hooks.md, reference/problems.md, reference/toolkit.md]
  - Project: [architecture.md, developing.md, CHANGELOG.md]
