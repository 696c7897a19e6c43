title: bertprobe
author: the bertprobe authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*", src, tests, benchmarks, notebooks, "**.ipynb_checkpoints"]

repository:
  # The project's address. GitHub Actions supplies its own. While none is known, the site has no Colab button.
  url: ""

execute:
  execute_notebooks: "off"  # `make book` does that first, with bertprobe's own runner

bibtex_bibfiles: [book/references.bib]

sphinx:
  config:
    # In place of Jupyter Book's own list, whose live-code extension raises a script error on every page.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_external_toc
      - sphinx_book_theme
      - sphinx_comments
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - bertprobe.publish.site
    html_math_renderer: mathml
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [[book.js, {defer: defer}]]
    templates_path: [book/_templates]
    default_role: code
    autodoc_typehints: none
    autodoc_member_order: bysource
    add_module_names: false
    myst_heading_anchors: 3
    nb_merge_streams: true
