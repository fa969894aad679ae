"""Samplers choose demonstrations. They see a query's text and never its answer."""
