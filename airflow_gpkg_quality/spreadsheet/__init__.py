"""Rules from a spreadsheet, in digital-land's `expect.csv` format."""
