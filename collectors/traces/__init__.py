"""Read the traces of torch's profiler, and sum them up as profiles."""
