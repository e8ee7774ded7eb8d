"""Pages that are one file each, work offline and ask no host for anything."""
