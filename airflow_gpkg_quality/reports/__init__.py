"""Reports for people and for other programs. All derive from records and findings."""
