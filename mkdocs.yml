site_name: fsc-wrappers
site_description: Finite memory for the agents of any partially observable environment
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/manual.py]
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - admonition
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., baselines]
          options:
            docstring_options: { returns_multiple_items: false }
            extensions: [scripts/manual.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - concepts.md
  - How to:
      - wrappers.md
      - observations.md
      - memories.md
      - custom-memories.md
      - channel.md
      - environments.md
      - libraries.md
      - copies.md
      - baselines.md
      - learners.md
      - learned-memory.md
      - scoring.md
      - sweeps.md
      - deploying.md
      - exact.md
      - bounds.md
      - problem-files.md
  - Measurements:
      - results.md
      - performance.md
  - Reference:
      - api-wrappers.md
      - api-baselines.md
      - formats.md
      - architecture.md
