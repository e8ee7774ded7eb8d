"""A small value that only one of several racing writers can change."""

from __future__ import annotations

from airflow_gpkg_quality.storage import Address, NotFoundError


class VersionedRecord:
    """A folder of numbered files, of which the highest holds the value.

    To change it is to create the next number. That asks of a store only that it can refuse to overwrite.
    """

    def __init__(self, folder: Address) -> None:
        self.folder = folder

    def file(self, generation: int) -> Address:
        return self.folder / f"{generation:010}.json"

    def _generations(self) -> list[int]:
        return [int(file.name[:10]) for file in self.folder.glob("[0-9]" * 10 + ".json")]

    def generation(self) -> int:
        return max(self._generations(), default=0)

    def read(self) -> tuple[int, bytes | None]:
        generation = self.generation()
        while generation:
            try:
                return generation, self.file(generation).read_bytes()
            except NotFoundError:
                if (newer := self.generation()) == generation:
                    raise
                generation = newer
        return 0, None

    def advance(self, generation: int, value: bytes) -> bool:
        """Store the value that follows `generation`. False when someone else got there first."""
        if not self.file(generation + 1).create(value):
            return False
        self.drop_before(generation + 1)
        # A writer that slept for long can create a number that has been used and deleted since.
        return self.generation() == generation + 1

    def drop_before(self, generation: int) -> None:
        for number in self._generations():
            if number < generation:
                self.file(number).delete()
