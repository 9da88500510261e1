"""(stack, machine, catalog) -> exact versions, with reasons. Pure."""
