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
nav:
  - Getting started: index.md
  - Use:
      - Choosing a strategy: strategies.md
      - Feature groups and joint fits: multi-task.md
      - Classes, counts and survival: families.md
      - Tables: tables.md
      - Tuning: tuning.md
      - Report and plots: report.md
      - Theory: theory.md
      - Coming from glmnet or ptLasso: from-glmnet.md
  - Extend:
      - Plugins: plugins.md
      - A new penalty: tutorial-penalty.md
      - A new mechanism: tutorial-mechanism.md
      - A study: tutorial-study.md
      - Architecture: architecture.md
  - Studies:
      - Accuracy: accuracy.md
      - Speed: speed.md
      - The papers reproduced: results.md
  - Reference:
      - Python API: api.md
      - Command line: command-line.md
      - Model format: model-format.md
      - Limits: limits.md
