"""A throw-away certificate authority, and the files that servers and clients take."""

import trustme


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder, self._ca = folder, trustme.CA()
        self.ca_file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.ca_file)

    def issue(self, name, *hosts):
        """The paths of a new certificate and its key."""
        issued = self._ca.issue_cert(*hosts or [name])
        cert, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return cert, key

    def server_settings(self):
        cert, key = self.issue("server", "127.0.0.1", "localhost")
        return {"tls_cert_file": cert, "tls_key_file": key}

    def client_options(self, name):
        cert, key = self.issue(name)
        return {"ca_file": self.ca_file, "cert_file": cert, "key_file": key}
