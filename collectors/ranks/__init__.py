"""Jobs of many ranks. `life` and `waiting` run inside a rank, and the rest in the launcher."""
