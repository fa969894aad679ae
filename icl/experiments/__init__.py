"""From a request to its rows: configuration, planning, cost, evaluation, publishing and verification."""
