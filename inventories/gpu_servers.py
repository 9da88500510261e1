"""GPU servers. Each list is a group; `gpurig` in a group's or a host's data overrides the stack."""

training = (
    ["gpu1.example.org", "gpu2.example.org"],
    {"ssh_user": "ops"},
)

# This one's cards need an older driver.
legacy = [
    ("k80.example.org", {"ssh_user": "ops", "gpurig": {"driver": {"version": "470"}}}),
]
