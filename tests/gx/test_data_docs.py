import html
import re

import pytest

from airflow_gpkg_quality.errors import UsageError
from tests.builder import build, contract, square

HOSTILE = "<img src=x onerror=alert(1)>"


def test_sentences_render_and_hostile_text_stays_text(gpkg, path, tmp_path):
    import great_expectations as gx
    import great_expectations.expectations as gxe
    from great_expectations.expectations.row_conditions import Column

    columns = {"name TEXT": [HOSTILE, "a & b"], f'"{HOSTILE}" TEXT': [HOSTILE, "b"]}
    build(path, [square(0), "MULTIPOINT ((1 1))"], columns=columns, geometry_type="GEOMETRY")
    expectations = [
        gpkg.ExpectColumnGeometriesToBeValid(column="geometry", mostly=0.99),
        gpkg.ExpectColumnGeometriesToBeUnique(column="geometry", row_condition=Column("fid") > 0),
        gpkg.ExpectColumnGeometriesToBeWithinExtent(column="geometry", extent=[0, 0, 5.5, 5]),
        gpkg.ExpectColumnGeometriesToBeOfType(column="geometry", geometry_type=["Polygon", "MultiPolygon"]),
        gpkg.ExpectTableCrsToBe(crs="EPSG:4326"),
        gpkg.ExpectTableTopologyCountToBeBetween(rule="gaps"),
        gxe.ExpectColumnValuesToBeInSet(column="name", value_set=["x"]),
        gxe.ExpectColumnDistinctValuesToBeInSet(column="name", value_set=["x"]),
        gxe.ExpectColumnMostCommonValueToBeInSet(column="name", value_set=["x"]),
        gxe.ExpectColumnMeanToBeBetween(column="name", min_value=0),
        gxe.ExpectTableColumnsToMatchSet(column_set=["x"]),
    ]
    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    with pytest.raises(UsageError, match="for HTML"):
        gpkg.add_checkpoint(context, gx.ExpectationSuite("named", [gxe.ExpectColumnToExist(column=HOSTILE)]))
    drafted = contract(columns={HOSTILE: {"required": True}, "name": {"allowed": [HOSTILE]}})
    gpkg.add_checkpoint(context, gpkg.contract_suite(drafted, "parcels"))
    checkpoint = gpkg.add_checkpoint(
        context, gx.ExpectationSuite("parcels", expectations), result_format="COMPLETE"
    )
    checkpoint.run({"dataframe": gpkg.read_layer(path)})
    gx.get_context(mode="file", project_root_dir=tmp_path).build_data_docs()

    pages = {page: page.read_text() for page in (tmp_path / "gx/uncommitted/data_docs").rglob("*.html")}
    assert not [line for text in pages.values() for line in text.splitlines() if "<img src=x" in line]
    (page,) = (text for name, text in pages.items() if "validations" in name.parts)
    words = " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())
    for sentence in (
        "geometries must be valid, at least 99% of the time.",
        "geometries must be unique, where fid > 0.",
        "geometries must lie within [0, 0, 5.5, 5].",
        "geometries must be of type Polygon or MultiPolygon.",
        "The CRS must be EPSG:4326.",
        "The number of gaps must be at most 0, at a tolerance of 0.01 m.",
        "MultiPoint at (1, 1)",
        "a & b",
        HOSTILE,
    ):
        assert sentence in words
    expectations[2].render()
    assert expectations[2].rendered_content[0].value.template == "$column geometries must lie within $extent."
