"""How the lines of a network meet. `survey` builds a `Network`; `faults` and `direction` judge it."""
