"""TLS keys for one run. Whoever lacks them cannot talk to its scheduler or its workers."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Security

_VALID = timedelta(days=3650)  # either side of now. The keys go with the run in any case


def temporary_keys() -> "Security":
    """Dask's `Security.temporary()` is valid from this second on, so a slow clock refuses it."""
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
    from distributed import Security

    private, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=orchestrator")
    request = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=private.public_key(),
        serial_number=x509.random_serial_number(),
    )
    request = request.not_valid_before(now - _VALID).not_valid_after(now + _VALID)
    cert = request.sign(private, SHA256()).public_bytes(Encoding.PEM).decode()
    key = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    files = {"tls_ca_file": cert}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    return Security(require_encryption=True, **files)
