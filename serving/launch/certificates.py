"""The home's own TLS certificate. Collectors pin it, so it is made once and never replaced."""

import socket
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from filelock import FileLock

from radiofix.settings import Settings
from radiofix.store.files import replacing

# A Pi without a clock battery may believe in any date. The end is RFC 5280's value for "never".
VALID = datetime(1969, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def certificate_files(settings: Settings, address: str = "127.0.0.1") -> tuple[Path, Path]:
    """The certificate and its key. A new one names this machine and `address`, for clients that check names."""
    certificate, key = settings.folder("tls") / "certificate.pem", settings.folder("tls") / "key.pem"
    with FileLock(settings.folder("locks") / "tls"):
        if not certificate.exists():
            for path, content in zip((key, certificate), _self_signed(address), strict=True):
                with replacing(path) as draft:
                    draft.write_bytes(content)
    return certificate, key


def _self_signed(address: str) -> tuple[bytes, bytes]:
    key, host = ec.generate_private_key(ec.SECP256R1()), socket.gethostname().encode("idna").decode()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "radiofix")])
    names: list[x509.GeneralName] = [x509.DNSName(name) for name in ("localhost", host, f"{host}.local")]
    names += [x509.IPAddress(ip_address(text)) for text in sorted({"127.0.0.1", "::1", address})]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(VALID[0])
        .not_valid_after(VALID[1])
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(pem)
