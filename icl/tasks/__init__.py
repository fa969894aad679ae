"""Tasks: a pool of demonstrations, queries, and a metric."""
