"""What the scan leaves for the gate's later tasks. They load it without loading NumPy."""

from __future__ import annotations

from airflow_gpkg_quality.manifest import Publication, Stored
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.storage.dates import without_dates

_FILE = "judgement.json"


class ScanResult(Stored):
    """A report, with what the publisher needs to be sure that it still holds."""

    report: Report
    # The bytes that were judged: the delivery itself, or a copy: zipped, unzipped or with no journal.
    snapshot: str
    is_copy: bool
    # The state that the delivery was in.
    signature: str
    # The file with the delivery's fingerprints, for the destination to keep.
    fingerprints: str | None = None
    destination: str | None = None
    # Of the file that was published when the drift rules looked.
    baseline_sha256: str | None = None
    # The other destination that the drift rules compared with, if this one was new.
    earlier_release: str | None = None
    # This data was published before, in the file with that hash, and that rollback took it away.
    rolled_back: bool = False
    withdrawn_sha256: str | None = None
    rollback: Publication | None = None

    def save(self, folder: Address) -> ScanResult:
        """Store the result for the run's other tasks. Call this while the snapshot is still open."""
        saved = self
        if self.is_copy and self.destination:
            locate(self.snapshot).copy_to(folder / "snapshot.gpkg")
            saved = self.model_copy(update={"snapshot": str(folder / "snapshot.gpkg")})
        if self.fingerprints and locate(self.fingerprints).exists():
            locate(self.fingerprints).copy_to(folder / "fingerprints")
            saved = saved.model_copy(update={"fingerprints": str(folder / "fingerprints")})
        (folder / "manifest.json").write_bytes(self.report.manifest.model_dump_json(indent=1).encode())
        (folder / _FILE).write_bytes(saved.model_dump_json().encode())
        return saved

    @classmethod
    def load(cls, folder: Address) -> ScanResult:
        return cls.from_json((folder / _FILE).read_bytes(), str(folder / _FILE))


def dataset_name(address: Address) -> str:
    """Return a dataset's default name: `parcels.gpkg` and `parcels_2027-01-02.gpkg` give `parcels`."""
    return (name_parts(str(address)) or [address.name])[-1]


def name_parts(address: str) -> list[str]:
    """Split an address into the names of its folders and its file, without dates and what is only a date."""
    *folders, file = address.split("/")
    # Other endings stay, or `parcels.v1` and `parcels.v2` would share one history.
    return [
        *filter(None, map(without_dates, [*folders, file.removesuffix(".zip").removesuffix(".gpkg") or file]))
    ]
