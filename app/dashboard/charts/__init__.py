"""Altair charts, handed on as Vega-Lite specifications that hold their own data."""
