"""Rules that are Python functions: those under a layer's `python`, and the operations of a spreadsheet."""
