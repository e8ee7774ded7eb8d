import os

import pytest

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication.outputs import require_apart


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in.dat").write_text("data")
    (tmp_path / "link").symlink_to("in.dat")
    (tmp_path / "dangling").symlink_to("in.dat-wal")
    (tmp_path / "here").symlink_to(".")
    os.link(tmp_path / "in.dat", tmp_path / "hard")
    return tmp_path


@pytest.mark.parametrize("source", ["in.dat", "link"])
@pytest.mark.parametrize(
    "output", ["in.dat", "link", "hard", "here/in.dat", "new/../in.dat", "dangling", "here/in.dat-shm"]
)
def test_an_output_is_not_an_input_by_any_name(folder, source, output):
    with pytest.raises(UsageError, match=r"is also the (journal of the )?source"):
        require_apart({"source": folder / source}, {"target": folder / output})


def test_outputs_that_do_not_exist_yet_are_kept_apart(folder):
    with pytest.raises(UsageError, match=r"the ledger .* is also the target"):
        require_apart({}, {"target": folder / "out", "ledger": folder / "here/out"})
    with pytest.raises(UsageError, match="would have the source as its journal"):
        require_apart({"source": folder / "out-wal"}, {"target": folder / "out"})
    require_apart({"source": folder / "in.dat", "boundary": None}, {"target": folder / "out", "ledger": None})
