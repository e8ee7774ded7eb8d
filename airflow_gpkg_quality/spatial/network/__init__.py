"""How the lines of a network meet. `trace_network` builds a `Network`; `faults` and `direction` judge it."""
