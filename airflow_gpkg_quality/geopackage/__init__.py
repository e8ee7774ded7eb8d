"""Read and write GeoPackage files, through SQLite and without judging them."""
