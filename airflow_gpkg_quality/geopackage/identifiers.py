"""Quote and compare the names of tables and columns as SQLite does."""

_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def quote(name: str) -> str:
    """A name from a file or a contract as an SQL identifier.

    Backticks, because SQLite takes a double-quoted name that matches nothing for a string.
    """
    return "`" + name.replace("`", "``") + "`"


def fold(name: str) -> str:
    """The form in which SQLite compares names: only ASCII letters lose their case."""
    return name.translate(_ASCII_LOWER)
