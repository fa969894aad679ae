"""Packing, attention, scoring and decoding for local causal models."""
