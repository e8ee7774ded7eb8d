"""How the lines of a network meet. `build_network` builds a `Network`; `faults` and `direction` judge it."""
