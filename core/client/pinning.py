"""Trust in one certificate. An enrolment code carries its fingerprint, so no first contact is taken on faith."""

import base64
import hashlib
import re
import secrets
import ssl
from typing import NamedTuple

from radiofix.errors import InputError

SECRET_CHARS = 12  # 60 bits, for a code that lasts minutes
PIN_CHARS = 20  # 100 bits of the certificate's SHA-256


class Code(NamedTuple):
    secret: str
    pin: str

    def __str__(self) -> str:
        return "-".join(re.findall("....", self.secret + self.pin))


def new_code(certificate_pem: str) -> Code:
    return Code(_letters(secrets.token_bytes(SECRET_CHARS))[:SECRET_CHARS], pin_of(certificate_pem))


def parse_code(text: str) -> Code:
    # The alphabet has no 0, 1 or 8, so those are misread letters.
    letters = re.sub(r"[\s-]", "", text).lower().translate(str.maketrans("018", "olb"))
    if not re.fullmatch(f"[a-z2-7]{{{SECRET_CHARS + PIN_CHARS}}}", letters):
        raise InputError("That is not an enrolment code, which has eight groups of four. `radiofix invite` issues one.")
    return Code(letters[:SECRET_CHARS], letters[SECRET_CHARS:])


def pin_of(certificate_pem: str) -> str:
    return _letters(hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).digest())[:PIN_CHARS]


def trusting(certificate_pem: str) -> ssl.SSLContext:
    """Accepts the holder of this certificate and nobody else, under any name, since addresses on a LAN change."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    try:
        context.load_verify_locations(cadata=certificate_pem)
    except (ssl.SSLError, TypeError, ValueError):
        raise InputError("The certificate to trust is not in PEM form. Use the server's tls/certificate.pem.") from None
    return context


def _letters(data: bytes) -> str:
    return base64.b32encode(data).decode().lower()
