"""Users' files as tasks."""
