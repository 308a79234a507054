"""A certificate authority that one sandbox trusts. Its key never leaves this process's memory."""

import ssl
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address
from secrets import token_bytes

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_PEM = serialization.Encoding.PEM
_NAME = x509.Name.from_rfc4514_string("CN=Retinue sandbox proxy")
_SIGNS = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        root = self._builder(_NAME, self._key)
        root = root.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        self.certificate = self._signed(root.add_extension(_SIGNS, critical=True)).decode()
        self.context_for: Callable[[str], ssl.SSLContext] = lru_cache(100)(self._context_for)

    def _context_for(self, host: str) -> ssl.SSLContext:
        """For answering as that host."""
        key, password = ec.generate_private_key(ec.SECP256R1()), token_bytes(32).hex().encode()
        leaf = (
            self._builder(x509.Name.from_rfc4514_string("O=Retinue"), key)
            .add_extension(x509.SubjectAlternativeName([_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        )
        sealed = serialization.BestAvailableEncryption(password)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:  # `ssl` takes a key only from a file.
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealed))
            file.write(self._signed(leaf))
            file.flush()
            context.load_cert_chain(file.name, password=password)
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _builder(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        """With the key identifiers that Python asks for from 3.13 on."""
        now, issuer = datetime.now(UTC), self._key.public_key()
        return (
            x509.CertificateBuilder(_NAME, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=365))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer), False)
        )

    def _signed(self, builder: x509.CertificateBuilder) -> bytes:
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
