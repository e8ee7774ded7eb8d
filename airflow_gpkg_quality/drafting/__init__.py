"""Describe deliveries, and draft a contract that fits them."""
