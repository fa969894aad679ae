"""A Sphinx extension that stops a build of this directory alone, which would have no chapters and no findings."""

from pathlib import Path

from sphinx.application import Sphinx
from sphinx.errors import ConfigError


def setup(app: Sphinx) -> dict[str, bool]:
    if not Path(app.srcdir, "_made").is_dir():
        raise ConfigError("The chapters have not been run. Build the book with `make book`, or `icl book`.")
    return {"parallel_read_safe": True, "parallel_write_safe": True}
