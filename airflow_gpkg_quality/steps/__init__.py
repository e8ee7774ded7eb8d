"""Processing steps: clip, dissolve, simplify and repair. Each writes an edited copy of a GeoPackage."""
