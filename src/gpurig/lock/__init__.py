"""Lock files: the exact versions and hashes that a stack gave on each kind of machine."""
