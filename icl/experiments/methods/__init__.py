"""The kinds of method. Each knows its settings, its cost and how to compute its rows."""
