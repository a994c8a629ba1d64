site_name: Prognosa
strict: true
theme: readthedocs
nav:
  - Start: index.md
  - Guides:
      - guide/cohort.md
      - guide/evaluate.md
      - guide/predict.md
      - guide/explain.md
      - guide/next-test.md
      - guide/images.md
      - guide/networks.md
      - guide/another-hospital.md
      - guide/serve.md
      - guide/python.md
      - guide/many-cores.md
      - guide/tutorial.md
      - guide/tutorial-paper.md
  - Reference:
      - reference/cohort-toml.md
      - reference/formats.md
      - reference/importing.md
      - reference/guards.md
      - reference/outputs.md
      - reference/settings.md
      - reference/models.md
      - reference/statistics.md
      - reference/networks.md
      - reference/imaging.md
      - reference/advice.md
      - reference/http-api.md
      - reference/python-api.md
      - reference/architecture.md
  - Results:
      - results/accuracy.md
      - results/reliability.md
      - results/networks.md
      - results/imaging.md
      - results/advice.md
      - results/speed.md
      - results/data.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            show_source: false
            members: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_labels: false
            separate_signature: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
