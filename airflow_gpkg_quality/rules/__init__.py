"""The rules. Each level is a module or package that lists its own in `RULES`."""
