"""What the report's map draws, gathered while the snapshot is open."""
