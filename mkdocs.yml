site_name: kinlasso
site_description: Sparse models for related data sets that borrow from each other
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: "figures/*.json"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [framework, plugins]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false # It misses a NamedTuple's fields; test_docstrings.py checks them all.
            filters: public # A module shows the names in its __all__.
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            line_length: 100
            merge_init_into_class: true
            group_by_category: false
nav:
  - Getting started: index.md
  - Analyse:
      - clinical-example.md
      - tables.md
      - files.md
      - curves.md
      - families.md
      - strategies.md
      - multi-task.md
      - tuning.md
      - validation.md
      - effects.md
      - credible-sets.md
      - predicting.md
      - report.md
      - summaries.md
      - theory.md
      - from-glmnet.md
  - Extend:
      - plugins.md
      - tutorial-penalty.md
      - tutorial-mechanism.md
      - tutorial-strategy.md
      - plugin-examples.md
      - tutorial-study.md
      - benchmarking.md
      - architecture.md
  - Methods:
      - methods/default.md
      - methods/likelihoods.md
      - methods/empty-cells.md
      - methods/descriptors.md
      - methods/gamtl.md
      - methods/tuning.md
      - methods/validation.md
      - methods/effects.md
      - methods/credible-sets.md
      - methods/summaries.md
      - methods/theory.md
  - Studies:
      - accuracy.md
      - speed.md
      - results.md
  - Reference:
      - api.md
      - api-plugin.md
      - api-built-ins.md
      - command-line.md
      - model-format.md
      - limits.md
      - glossary.md
