"""A small training repository with slowdowns in its history."""
