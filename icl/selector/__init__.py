"""Choosing a sampler for a user's own file."""
