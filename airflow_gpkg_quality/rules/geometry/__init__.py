"""The geometry level. Each module has its measure, a pure function of `Geometries`, beside its rule."""

from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.rules.geometry.extent import DeclaredExtent, Extent
from airflow_gpkg_quality.rules.geometry.form import MaxVertices, Orientation, SinglePart
from airflow_gpkg_quality.rules.geometry.header import Header
from airflow_gpkg_quality.rules.geometry.parts import Parts
from airflow_gpkg_quality.rules.geometry.precision import Precision
from airflow_gpkg_quality.rules.geometry.simple import Simple
from airflow_gpkg_quality.rules.geometry.sizes import Area, Length, Z
from airflow_gpkg_quality.rules.geometry.spatial_index import SpatialIndex
from airflow_gpkg_quality.rules.geometry.types import Dimensions, Type
from airflow_gpkg_quality.rules.geometry.unique import Unique
from airflow_gpkg_quality.rules.geometry.validity import Present, Readable, Valid

RULES: tuple[type[Rule], ...] = (
    *(Readable, Present, Valid, Type, Dimensions, Header, Parts),
    *(Orientation, Simple, SinglePart, MaxVertices, Area, Length, Z),
    *(Extent, DeclaredExtent, Precision, Unique, SpatialIndex),
)
