"""Representations: fitted maps from a table's columns to vectors, and from those to points."""
