"""Checks of the published rows."""
