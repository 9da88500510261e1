"""The rungs that `verify` climbs, one module per layer of the stack."""
