"""Sphinx's settings: `make docs`."""

import sys
from pathlib import Path

import orchestrator

sys.path.insert(0, str(Path(__file__).parent))

project = "krr-orchestrator"
release = orchestrator.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
    "myst_parser",
    "numpydoc",
    "search_words",
    "write_reference",
]
exclude_patterns = ["_build"]

autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "code"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
numpydoc_show_class_members = False

html_theme = "furo"
html_title = project
html_show_copyright = False
html_show_sourcelink = False
