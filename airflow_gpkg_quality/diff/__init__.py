"""What changed between two GeoPackages."""
