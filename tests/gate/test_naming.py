import shutil
from itertools import permutations

import pytest

from airflow_gpkg_quality.gate.naming import DatasetNames, words
from airflow_gpkg_quality.storage import locate


@pytest.mark.parametrize(
    "expected",
    [
        {"/out/north.gpkg": "north", "/out/south.gpkg": "south"},
        {"/a/parcels.gpkg": "a-parcels", "/b/parcels.gpkg": "b-parcels", "/b/roads.gpkg": "roads"},
        {"/a/new/parcels.gpkg": "a-new-parcels", "/b/new/parcels.gpkg": "b-new-parcels"},
        {"/a/x.gpkg": "a-x", "/a/y.gpkg": "a-y", "/b/x.gpkg": "b-x", "/b/y.gpkg": "b-y"},
        {"s3://a/parcels.gpkg": "a-parcels", "s3://b/parcels.gpkg": "b-parcels"},
    ],
)
def test_files_that_are_known_together_get_the_same_names_in_any_order(tmp_path, expected):
    peers = [words(file) for file in expected]
    for number, order in enumerate(permutations(expected)):
        names = DatasetNames(tmp_path / str(number))
        assert {file: names.assign(locate(file), peers=peers) for file in order} == expected


def test_a_name_is_never_changed_or_given_twice(tmp_path):
    files = ["/a/x.gpkg", "/b/x.gpkg", "/c/b/x.gpkg", "/b-x.gpkg", "/x.gpkg", "/d/X.gpkg"]
    names = DatasetNames(tmp_path)
    given = [names.assign(locate(file)) for file in files]
    assert given == ["x", "b-x", "c-b-x", "/b-x.gpkg", "/x.gpkg", "d-X"]
    assert [names.assign(locate(file), peers=[words(one) for one in files]) for file in files] == given


def test_another_way_to_a_file_leads_to_its_name(tmp_path):
    names = DatasetNames(tmp_path)
    assert {names.assign(locate(file)) for file in ("s3://one@maps/x.gpkg", "s3://two@maps/x.gpkg")} == {"x"}
    assert {names.assign(locate(file)) for file in ("/a/y.gpkg", "file:///a/b/../y.gpkg")} == {"y"}


def test_checking_a_delivery_does_not_use_up_the_name_of_its_publication(tmp_path):
    names = DatasetNames(tmp_path)
    assert names.assign(locate("/inbox/x.gpkg"), "delivered") == names.assign(locate("/out/x.gpkg")) == "x"


def test_the_files_of_one_name_are_found_without_reading_the_notes_of_others(tmp_path, monkeypatch):
    names, beside = DatasetNames(tmp_path), locate("/out/new.gpkg")
    for file, name in {"a_v1": "a", "b_v1": "b", "moved": "a"}.items():
        names.record(locate(f"/out/{file}.gpkg"), name)
    shutil.rmtree(tmp_path / "names" / "index")  # As version 0.1.0 left it.
    assert {file.name for file in names.files_called("a", beside)} == {"a_v1.gpkg", "moved.gpkg"}
    names.record(locate("/out/a_v2.gpkg"), "a")
    names.record(locate("/out/moved.gpkg"), "b")
    assert {file.name for file in names.files_called("b", beside)} == {"b_v1.gpkg", "moved.gpkg"}

    read, read_bytes = [], type(beside).read_bytes
    monkeypatch.setattr(type(beside), "read_bytes", lambda file: read.append(file.name) or read_bytes(file))
    assert {file.name for file in names.files_called("a", beside)} == {"a_v1.gpkg", "a_v2.gpkg"}
    assert len(read) == 3 and not any("b_v1" in name for name in read)
