"""Give each file a dataset name that only its other releases share, and keep it from run to run."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, NamedTuple

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.verdict import dataset_name, name_parts
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, locate, safe_name
from airflow_gpkg_quality.storage.dates import mask_dates
from airflow_gpkg_quality.storage.locating import URL

# A delivery that is only checked may share a name with the file that it is later published as.
Kind = Literal["published", "delivered"]


class DatasetNames:
    """The dataset name of each file. They are stored in the history's folder, and so last as long as it."""

    def __init__(self, history: Location) -> None:
        self._folder = locate(history) / "names"

    def recorded(self, file: Address) -> str | None:
        """Return the name that was stored for the file, or else for all its dated releases."""
        identities = dict.fromkeys([_identity(file), _series(file)])
        notes = (_read_note(self._note_of(identity)) for identity in identities)
        return next((note.dataset for note in notes if note), None)

    def files_called(self, name: str, beside: Address) -> list[Address]:
        """Return the files that were given this name. Those in the store of `beside` get its connection."""
        notes = self._notes_that_may_have(name)
        root = beside
        while root.parent != root:
            root = root.parent
        start = _identity(root).rstrip("/") + "/"
        files = (note.file for note in notes if note.dataset == name)
        return [root / file.removeprefix(start) if file.startswith(start) else locate(file) for file in files]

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
        parts = name_parts(_identity(file)) or [file.name]
        peers = [set(peer) for peer in set(map(frozenset, peers))]
        endings = [parts[-count:] for count in range(1, len(parts) + 1)]
        shortest = next((at for at, ending in enumerate(endings) if _singles_out(set(ending), peers)), 0)
        names = ("-".join(ending) for ending in endings[shortest:])
        name = next((name for name in names if self._claim(name, file, kind)), _series(file))
        self._store(_Note(name, _series(file)))
        return name

    def record(self, file: Address, name: str, kind: Kind = "published") -> None:
        """Store a file's name. Users may give one name to several files, but none gets it by default."""
        note = _Note(name, _identity(file))
        if _read_note(self._note_of(note.file)) != note:
            self._claim(name, file, kind)
            self._store(note)

    def _store(self, note: _Note) -> None:
        self._add_to_index(note)
        self._note_of(note.file).write_bytes(_note(*note))

    def _add_to_index(self, note: _Note) -> None:
        (self._index_of(note.dataset) / self._note_of(note.file).name).write_bytes(b"")

    def _index_of(self, name: str) -> Address:
        """Return the folder that lists the notes which have, or once had, this name."""
        return self._folder / "index" / safe_name(name)

    def _notes_that_may_have(self, name: str) -> list[_Note]:
        """Read a name's notes and no others, so that a gate's cost does not grow with other datasets.

        Version 0.1.0 kept no index, so the first call reads all notes and adds them to it.
        """
        files, complete = self._folder / "files", self._folder / "index" / "complete"
        is_indexed = complete.exists()
        listed = (self._index_of(name) if is_indexed else files).glob("*.json")
        with ThreadPoolExecutor(8) as pool:
            notes = [*filter(None, pool.map(_read_note, (files / one.name for one in listed)))]
            if not is_indexed:
                with suppress(StorageError):  # A history that cannot be written is read whole each time.
                    list(pool.map(self._add_to_index, notes))
                    complete.write_bytes(b"")
        return notes

    def _claim(self, name: str, file: Address, kind: Kind) -> bool:
        # `Parcels` and `parcels` would share a folder of the history on a disk that ignores case.
        claim = self._folder / kind / f"{safe_name(name.casefold())}.json"
        if claim.create(_note(name, _series(file))):
            return True
        holder = _read_note(claim)
        return holder is not None and (holder.dataset, mask_dates(holder.file)) == (name, _series(file))

    def _note_of(self, identity: str) -> Address:
        return self._folder / "files" / f"{safe_name(identity)}.json"


class _Note(NamedTuple):
    dataset: str
    file: str


def _read_note(address: Address) -> _Note | None:
    with suppress(NotFoundError, ValueError, KeyError):
        stored = json.loads(address.read_bytes())
        return _Note(str(stored["dataset"]), str(stored["file"]))
    return None


def words(text: str) -> set[str]:
    """Split an address into the names of its folders and its file, without their dates."""
    return set(name_parts(text))


def _singles_out(ending: set[str], peers: Sequence[set[str]]) -> bool:
    telling = {word for word in ending if 0 < sum(word in peer for peer in peers) < len(peers)}
    return bool(telling) and sum(telling <= peer for peer in peers) == 1


def _identity(file: Address) -> str:
    """Return the file's address without its connection, which is only a way to reach it."""
    url = URL.fullmatch(str(file))
    return f"{url['scheme']}://{url['key']}" if url else os.path.normpath(str(file))


def _series(file: Address) -> str:
    """Return the identity that a file shares with its releases of other dates."""
    return mask_dates(_identity(file))


def _note(name: str, identity: str) -> bytes:
    return json.dumps({"format": 1, "dataset": name, "file": identity}).encode()
