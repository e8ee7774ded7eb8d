"""Whole-process races against what a user would pick instead."""
