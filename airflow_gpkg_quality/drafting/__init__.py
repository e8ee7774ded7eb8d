"""Describe deliveries, and draft a contract or waivers that fit them."""
