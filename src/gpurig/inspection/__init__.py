"""The closer looks that `doctor` and `verify` take. Hosts get their shell functions only when needed."""
