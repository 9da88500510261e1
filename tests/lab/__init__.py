"""The test laboratory: real SSH hosts, a mirror on loopback, and stand-ins for what cannot be had."""
