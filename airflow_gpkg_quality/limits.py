"""How much a file or a contract may ask of us. Times are CPU seconds, so a busy machine trips none."""

MEGABYTE = 1024 * 1024

LARGEST_VALUE_BYTES = 256 * MEGABYTE
SQLITE_MEMORY_BYTES = 1024 * MEGABYTE

LARGEST_CONTRACT_BYTES = 20 * MEGABYTE
LARGEST_CONTRACT_VALUES = 1_000_000
DEEPEST_CONTRACT = 40


def job_seconds(file_bytes: int) -> float:
    """For one pass over a file, such as SQLite's integrity check."""
    return 60 + 2 * file_bytes / MEGABYTE


def sql_seconds(file_bytes: int) -> float:
    """For one SQL rule, unless it sets `timeout_s`."""
    return 20 + file_bytes / MEGABYTE / 5


def view_seconds(file_bytes: int) -> float:
    """For listing the rows of one view."""
    return 10 + file_bytes / MEGABYTE / 2


def pattern_seconds(text_bytes: int) -> float:
    """For one pattern on one batch of rows."""
    return 5 + 2 * text_bytes / MEGABYTE


def most_unzipped_bytes(zip_bytes: int) -> int:
    """For all the files in a zip. A real GeoPackage expands up to about 30 times, and zeros 1,000 times."""
    return max(256 * MEGABYTE, 200 * zip_bytes)


def most_query_rows(file_bytes: int) -> int:
    """For a view or a SQL rule. No table has as many rows as a quarter of its file's bytes."""
    return max(1_000_000, file_bytes // 4)
