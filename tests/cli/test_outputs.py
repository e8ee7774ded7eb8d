import os

import pytest

from airflow_gpkg_quality.cli.main import main
from tests.builder import build

FILES = {
    "contract.txt": "extends: base.txt\nwaivers: waivers.txt\n"
    "layers: {parcels: {relations: {inside: {within: {file: r/findings.gpkg}}}}}",
    "base.txt": "version: 2",
    "waivers.txt": "waivers: []",
    "last.json": "{}",
    "empty": "",
}


@pytest.mark.parametrize(
    "command",
    [
        "check in.db --json in.db",
        "check in.db --json hard",
        "check in.db --json in.db-wal",
        "check empty --json empty",
        "check in.db --json other.sqlite",
        "check in.db --baseline last.json --json last.json",
        "check in.db --contract contract.txt --json contract.txt",
        "check in.db --contract contract.txt --json base.txt",
        "check in.db --contract contract.txt --json waivers.txt",
        "check in.db --contract contract.txt --report r",
        "check in.db --baseline r/findings.gpkg --report r",
        "check in.db --report linked",
        "check in.db --report new --json new/junit.xml",
        "publish in.db new.db --json new.db",
        "publish in.db new.db --json .new.db.state/ledger/0000000001.json",
        "publish in.db new/findings.gpkg --report new",
        "publish in.db base.txt --contract contract.txt",
        "describe empty --json empty",
        "diff in.db hard --json other.sqlite",
        "diff in.db hard --contract contract.txt --gpkg waivers.txt",
        "waive empty --reason known -o empty",
        "rollback empty --list --json empty",
        "copies empty --json empty",
        "history runs r --json other.sqlite",
        "summary r -o other.sqlite",
    ],
)
def test_no_output_replaces_an_input(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    for folder in ("r", "linked"):
        os.mkdir(folder)
    data = build(tmp_path / "r/findings.gpkg").read_bytes()
    for name, content in {"in.db": data, "other.sqlite": data, **FILES}.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    os.link("in.db", "hard")
    os.symlink("../in.db", "linked/junit.xml")

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert any(cause in error for cause in ("is also the", "would overwrite", "state folder")), error
    assert everything() == before
