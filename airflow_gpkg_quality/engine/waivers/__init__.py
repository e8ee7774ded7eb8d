"""Recognise a finding from one delivery to the next, so that it can be accepted."""
