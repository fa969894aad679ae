"""The command line."""

from icl.cli.arguments import main

__all__ = ["main"]
