"""The only code that reads a file for checks."""
