"""Read-only probes of a host, each with its parser."""
