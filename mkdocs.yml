# `make docs` builds this with Zensical.
site_name: saga_result
site_description: Typed sagas for Python, in process or on Temporal, DBOS and Resonate.
docs_dir: build/pages
use_directory_urls: false # So that the pages also open from disk.
exclude_docs: |
  *.py
  __pycache__/
extra_css: [docs/_site/style.css]

validation: { invalid_links: true, invalid_link_anchors: true }

nav:
  - Home: README.md
  - Start:
      - docs/tutorial.md
      - docs/choosing.md
  - Rules:
      - docs/failures.md
      - docs/undos.md
      - docs/stopping.md
      - docs/guarantees.md
      - docs/traps.md
  - Guides:
      - docs/recipes.md
      - docs/scope.md
      - docs/databases.md
      - docs/testing.md
      - docs/checker.md
      - docs/migrating.md
      - docs/returns.md
  - Engines:
      - docs/runners.md
      - docs/dbos.md
      - docs/temporal.md
      - docs/resonate.md
      - docs/operating.md
  - API reference:
      - Overview: docs/api.md
      - docs/api/building.md
      - docs/api/running.md
      - docs/api/observing.md
      - docs/api/testing.md
      - docs/api/databases.md
      - docs/api/dbos.md
      - docs/api/temporal.md
      - docs/api/resonate.md
      - docs/api/pointfree.md
  - Project:
      - docs/performance.md
      - CHANGELOG.md
      - CONTRIBUTING.md

theme:
  font: false # The site loads nothing from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # The source is read and never run, so no engine need be installed.
            extensions: [docs/_site/overloads.py]
            docstring_options: { warn_missing_types: false, returns_named_value: false, returns_multiple_items: false }
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            heading_level: 3
            line_length: 100
            members_order: source
            merge_init_into_class: true
            overloads_only: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true
