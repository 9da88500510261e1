"""`verify`, `doctor` and `adopt`. The probes here are sent only by those commands."""
