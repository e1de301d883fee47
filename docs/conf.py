"""Sphinx's settings."""

from pathlib import Path

from matplotlib.image import imread

project = "probsurf"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_gallery.gen_gallery"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_member_order = "bysource"
default_role = "literal"

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["tutorials.css"]

# The tutorials are the scripts in examples/. Building the manual is their test: one that raises fails the build.
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "run_stale_examples": True,  # an unchanged script can still be broken by a change to the library
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "remove_config_comments": True,
    "image_srcset": ["2x"],
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}


def check_figures(app):
    """Fail the build if an example drew no figure, or a blank one."""
    for script in Path(app.srcdir).parent.glob("examples/*.py"):
        figures = list(Path(app.srcdir).glob(f"tutorials/images/sphx_glr_{script.stem}_???.png"))
        if not figures or any(imread(figure)[..., :3].std() < 0.05 for figure in figures):
            raise ValueError(f"{script.name} drew no figure, or a blank one.")


def setup(app):
    """Check the figures once sphinx-gallery, whose priority is 500, has drawn them."""
    app.connect("builder-inited", check_figures, priority=600)
