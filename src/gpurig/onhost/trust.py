"""The system's CAs. uv, and a Python from conda or a standalone build, know only the lists they came with."""

import os

_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def system_bundle() -> str | None:
    """None also where SSL_CERT_FILE takes its place."""
    return None if os.environ.get("SSL_CERT_FILE") else next(filter(os.path.isfile, _BUNDLES), None)
