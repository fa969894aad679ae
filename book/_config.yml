title: Choosing demonstrations
author: The icl maintainers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_made]
execute:
  execute_notebooks: "off"  # papermill has run them.
bibtex_bibfiles: [references.bib]
parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]
sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc, sphinx.ext.napoleon, sphinxarg.ext]
  local_extensions: {require_chapters: _ext, parameter_defaults: _ext}
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    copybutton_prompt_text: '>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    default_role: code
    html_use_index: false
    myst_heading_anchors: 3
    toc_object_entries_show_parents: hide
    html_theme_options:
      show_toc_level: 2
      logo: {text: Choosing demonstrations}
