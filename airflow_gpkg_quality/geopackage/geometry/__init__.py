"""Geometry blobs, decoded a batch at a time with NumPy. GEOS objects are built only on demand."""

from airflow_gpkg_quality.geopackage.geometry.geometries import Geometries
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices
from airflow_gpkg_quality.geopackage.geometry.wkb import TYPE_NAMES, Kind

__all__ = ["TYPE_NAMES", "Geometries", "Kind", "Vertices"]
