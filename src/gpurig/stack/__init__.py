"""What the user asked for: the model and its loader."""
