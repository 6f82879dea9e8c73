"""A throwaway authority, with certificates for a server on loopback and for a client."""

from datetime import UTC, datetime, timedelta

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem

KEY_PASSWORD = "key-secret-3"


def _key(holder, encryption=None):
    key = pem.load_pem_private_key(holder.private_key_pem.bytes(), None)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption or pem.NoEncryption())


def _revocation(authority, holder):
    now, serial = datetime.now(UTC), x509.load_pem_x509_certificate(holder.cert_chain_pems[0].bytes()).serial_number
    revoked = x509.RevokedCertificateBuilder(serial, now - timedelta(days=1)).build()
    issuer = x509.load_pem_x509_certificate(authority.cert_pem.bytes()).subject
    listing = x509.CertificateRevocationListBuilder(
        issuer, now - timedelta(days=1), now + timedelta(days=1), [], [revoked]
    )
    key = pem.load_pem_private_key(authority.private_key_pem.bytes(), None)
    return listing.sign(key, hashes.SHA256()).public_bytes(pem.Encoding.PEM)


def write_certificates(folder):
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("crad.example")
    files = {
        "ca.pem": authority.cert_pem.bytes(),
        "server.pem": _key(server) + server.cert_chain_pems[0].bytes(),
        "client.pem": client.cert_chain_pems[0].bytes(),
        "client.key": _key(client),
        "locked.key": _key(client, pem.BestAvailableEncryption(KEY_PASSWORD.encode())),
        "revokes-server.pem": _revocation(authority, server),
        "revokes-client.pem": _revocation(authority, client),
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)
