from airflow_gpkg_quality.geopackage.replacing import replacing

__all__ = ["replacing"]
