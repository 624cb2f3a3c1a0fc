"""Stateless positions, from the body of a request to /locate to its reply."""
