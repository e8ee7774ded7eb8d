"""The alternatives, each written as its expert would. Each prints its counts as JSON."""
