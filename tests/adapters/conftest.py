import datetime
import ssl

import pytest


@pytest.fixture
def trust(provider, tmp_path):
    """Turns the provider into an HTTPS server, and is the file with its certificate."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("provider.test")]), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path = tmp_path / "provider.pem"
    path.write_bytes(
        certificate.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    plain_request = provider.get_request

    def get_request():
        connection, address = plain_request()
        return context.wrap_socket(
            connection, server_side=True, do_handshake_on_connect=False
        ), address

    provider.get_request = get_request
    provider.handle_error = lambda *_: None  # `stop` connects without a handshake
    return path
