"""Format 1, hashing, the cache and the published results."""
