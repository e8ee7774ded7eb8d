"""Give each file a dataset name that no other has, and keep it from run to run."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, locate, safe_name
from airflow_gpkg_quality.storage.locating import URL

# A delivery that is only checked may share a name with the file that it is later published as.
Kind = Literal["published", "delivered"]


class DatasetNames:
    """The dataset name of each file. They are stored in the history's folder, and so last as long as it."""

    def __init__(self, history: Location) -> None:
        self._folder = locate(history) / "names"

    def recorded(self, file: Address) -> str | None:
        with suppress(NotFoundError, ValueError, KeyError):
            return str(json.loads(self._note_of(file).read_bytes())["dataset"])
        return None

    def of(self, file: Address) -> str:
        """The name that a gate gave the file, or else the file's own. Nothing is recorded."""
        return self.recorded(file) or dataset_name(file)

    def assign(self, file: Address, kind: Kind = "published", peers: Sequence[set[str]] = ()) -> str:
        """The name that the file has or else its own, with folders in front if that is needed.

        `peers` has the `words` of each dataset that is judged beside it, and its own. Where those tell the
        datasets apart, the name does not depend on which of them comes first.
        """
        if name := self.recorded(file):
            return name
        parts = [*filter(None, _identity(file).split("/")[:-1]), dataset_name(file)]
        endings = [parts[-count:] for count in range(1, len(parts) + 1)]
        shortest = next((at for at, ending in enumerate(endings) if _singles_out(set(ending), peers)), 0)
        names = ("-".join(ending) for ending in endings[shortest:])
        name = next((name for name in names if self._claim(name, file, kind)), _identity(file))
        self.record(file, name, kind)
        return name

    def record(self, file: Address, name: str, kind: Kind = "published") -> None:
        """Store a file's name. Users may give one name to several files, but none gets it by default."""
        if self.recorded(file) != name:
            self._claim(name, file, kind)
            self._note_of(file).write_bytes(_note(name, file))

    def _claim(self, name: str, file: Address, kind: Kind) -> bool:
        # `Parcels` and `parcels` would share a folder of the history on a disk that ignores case.
        claim = self._folder / kind / f"{safe_name(name.casefold())}.json"
        return claim.create(_note(name, file)) or claim.read_bytes() == _note(name, file)

    def _note_of(self, file: Address) -> Address:
        return self._folder / "files" / f"{safe_name(_identity(file))}.json"


def words(text: str) -> set[str]:
    """Split an address into the names of its folders and its file."""
    return set(text.removesuffix(".gpkg").split("/"))


def _singles_out(ending: set[str], peers: Sequence[set[str]]) -> bool:
    telling = {word for word in ending if 0 < sum(word in peer for peer in peers) < len(peers)}
    return bool(telling) and sum(telling <= peer for peer in peers) == 1


def _identity(file: Address) -> str:
    """Return the file's address without its connection, which is only a way to reach it."""
    url = URL.fullmatch(str(file))
    return f"{url['scheme']}://{url['key']}" if url else os.path.normpath(str(file))


def _note(name: str, file: Address) -> bytes:
    return json.dumps({"format": 1, "dataset": name, "file": _identity(file)}).encode()
