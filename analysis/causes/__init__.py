"""Say why a step got slower, from two profiles and the diff. `explaining` is the way in."""
