"""A certificate authority for one run. Only gpurig's own jobs trust it, and its key is never stored."""

import ipaddress
import ssl
import tempfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
# A host without a network often has a wrong clock.
_LEEWAY = timedelta(days=3650)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._contexts: dict[str, ssl.SSLContext] = {}
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        own = self._issue("gpurig's relay", self._key, x509.BasicConstraints(True, 0), usage)
        self.certificate = own.decode()

    def context_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            key = ec.generate_private_key(ec.SECP256R1())
            context = self._contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # The ssl module takes a certificate only from a file.
            with tempfile.NamedTemporaryFile() as file:
                file.write(self._issue("a relayed site", key, x509.SubjectAlternativeName([_name(host)])))
                file.write(
                    key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
                )
                file.flush()
                context.load_cert_chain(file.name)
        return self._contexts[host]

    def _issue(self, subject: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        issuer, subject_name = (
            x509.Name.from_rfc4514_string(f"CN={name}") for name in ("gpurig's relay", subject)
        )
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer, subject_name, key.public_key(), x509.random_serial_number(), now - _LEEWAY, now + _LEEWAY
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        builder = builder.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False
        )
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
