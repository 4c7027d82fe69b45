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
  - Use:
      - A clinical example: clinical-example.md
      - Choosing a strategy: strategies.md
      - Feature groups and joint fits: multi-task.md
      - Classes, counts and survival: families.md
      - Tables: tables.md
      - Tuning: tuning.md
      - Effects and intervals: effects.md
      - Validation: validation.md
      - Predicting: predicting.md
      - Without gathering the rows: summaries.md
      - Report and plots: report.md
      - Theory: theory.md
      - Coming from glmnet or ptLasso: from-glmnet.md
  - Extend:
      - Plugins: plugins.md
      - A new penalty: tutorial-penalty.md
      - A new mechanism: tutorial-mechanism.md
      - A new strategy: tutorial-strategy.md
      - A study: tutorial-study.md
      - Architecture: architecture.md
  - Studies:
      - Accuracy: accuracy.md
      - Speed: speed.md
      - The papers reproduced: results.md
  - Reference:
      - Python API: api.md
      - Plugin API: api-plugin.md
      - Built-in plugins: api-built-ins.md
      - Command line: command-line.md
      - Model format: model-format.md
      - Limits: limits.md
      - Glossary: glossary.md
