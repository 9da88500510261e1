"""What was applied to a host, and the ways back: `history`, `rollback`, `remove` and `gc`."""
