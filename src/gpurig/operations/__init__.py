"""pyinfra operations that know nothing of GPUs."""
