"""Measure topology before and after a step, and say what the step is to blame for."""
