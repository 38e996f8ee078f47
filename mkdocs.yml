site_name: klrisk
site_description: What each way of predicting a distribution costs, and what KL risk it buys
theme:
  name: readthedocs
  highlightjs: false
extra_css:
  - style.css
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            merge_init_into_class: true
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - Getting started: index.md
      - Findings, and choosing a method: findings.md
  - Estimators:
      - smp.md
      - mixture.md
      - kernels.md
      - counts.md
      - frames.md
      - aggregate.md
      - defaults.md
      - posteriors.md
      - own-model.md
      - rivals.md
  - Comparisons:
      - data.md
      - predict.md
      - files.md
      - studies.md
      - scenarios.md
      - regret.md
      - deviations.md
      - reports.md
      - cluster.md
  - The source texts:
      - maths.md
      - theory.md
      - selection.md
  - Reference:
      - commands.md
      - api.md
      - store.md
      - limits.md
      - speed.md
      - architecture.md
