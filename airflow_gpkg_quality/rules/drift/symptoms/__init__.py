"""The marks that a faulty pipeline leaves on a layer, and that an honest update does not."""
