"""From a picture of a host to findings. Every function here is pure."""
