"""From YAML to frozen models of what a file must be."""
