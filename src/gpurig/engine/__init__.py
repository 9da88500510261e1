"""Connections and the per-host runner: the only code that touches pyinfra's internals."""
