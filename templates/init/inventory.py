# A pyinfra inventory. Each list is a group of hosts; replace these names with yours.
# Your ssh_config applies, so a name from it is enough.

servers = [
    "gpu1.example.com",
    ("gpu2.example.com", {"ssh_user": "ops", "ssh_port": 22}),
    # Data under the key "gpurig" overrides the stack for this host: tables merge, anything else replaces.
    ("gpu3.example.com", {"gpurig": {"driver": {"version": "535"}}}),
]

# A group with data of its own is a pair: its hosts, then the data.
workstations = (
    ["desk1.example.com", "desk2.example.com"],
    {"gpurig": {"prefix": "~/gpu", "driver": None}},  # no root needed; None removes a table
)
