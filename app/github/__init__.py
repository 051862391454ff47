"""The GitHub Actions collector, and the workflows that `init` writes."""
