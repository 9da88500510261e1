"""Where files come from: upstream addresses, manifests and conda-forge."""
