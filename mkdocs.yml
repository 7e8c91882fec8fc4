site_name: jaxmf
site_description: Mean-field inference in JAX
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/api_hook.py
exclude_docs: |
  *.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_signature_annotations: false
            heading_level: 3
            show_root_full_path: false
            docstring_options:
              warnings: false
nav:
  - index.md
  - tutorial.md
  - planted.md
  - sweeps.md
  - recovery.md
  - operators.md
  - images.md
  - regression.md
  - minimizers.md
  - models.md
  - vectors.md
  - gradients.md
  - theory.md
  - published.md
  - graphs.md
  - inference.md
  - spin-glasses.md
  - ldpc.md
  - glassy.md
  - clustering.md
  - steiner.md
  - formats.md
  - gallery.md
  - performance.md
  - architecture.md
  - api.md
  - references.md
