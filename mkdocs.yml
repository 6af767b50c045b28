site_name: pgmgnn
site_description: Learned inference for pgmpy
use_directory_urls: false  # so that site/index.html works without a server
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/mkdocs_hooks.py]
watch: [README.md, pgmgnn]

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so the pages load nothing from elsewhere.

markdown_extensions:
  - admonition
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
