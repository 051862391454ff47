"""Charts, as Vega-Lite specifications that hold their own data."""
