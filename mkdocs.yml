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
            preload_modules: [condmodel]  # or the methods inherited from it are left out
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
      - index.md
      - findings.md
  - Predict:
      - predict.md
      - aggregate.md
      - smp.md
      - mixture.md
      - defaults.md
  - Compare methods:
      - data.md
      - files.md
      - studies.md
      - regret.md
      - deviations.md
  - Publish:
      - reports.md
      - running.md
  - Bring your own:
      - own-model.md
      - scenarios.md
  - Go deeper:
      - maths.md
      - theory.md
      - selection.md
  - Reference:
      - api.md
      - speed.md
      - architecture.md
