"""Extraction of the answer from a model's response, and comparison of answers. `extract.py` lists the stages."""
