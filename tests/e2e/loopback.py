"""Small servers that stand in for an API server, or between it and a client. All listen on loopback."""

import socket
import ssl
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


def key_pair(folder: Path, name: str, subject: str, *, signer: KeyPair | None = None, names: str = "") -> KeyPair:
    """Without a `signer` it is an authority. `names` is, say, "IP:127.0.0.1"."""
    pair = KeyPair(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    command += ["-subj", subject, "-out", str(pair.certificate), "-keyout", str(pair.key)]
    if signer:
        command += ["-CA", str(signer.certificate), "-CAkey", str(signer.key), "-addext", "basicConstraints=CA:false"]
    if names:
        command += ["-addext", f"subjectAltName={names}"]
    subprocess.run(command, check=True, capture_output=True)
    return pair


class Exchange(BaseHTTPRequestHandler):
    """One request to a Stub. Leaving it unanswered closes the connection."""

    protocol_version = "HTTP/1.1"
    server: "Stub"

    def answer(self, code: int = 200, body: bytes = b"{}") -> None:
        self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (code, len(body), body))
        self.close_connection = False

    def _serve(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        self.close_connection = True
        self.server.respond(self)

    do_GET = do_POST = _serve


class Stub(ThreadingHTTPServer):
    """An HTTPS server that lets `respond` deal with each request."""

    request_queue_size = 128

    def __init__(self, identity: KeyPair, respond: Callable[[Exchange], None] = Exchange.answer) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.respond = respond
        self.seen: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Relay:
    """Forwards TCP to one loopback port. As a `proxy`, it first takes a CONNECT request, whatever that names."""

    def __init__(self, target_port: int, *, proxy: bool = False) -> None:
        self._target_port = target_port
        self._proxy = proxy
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._silenced: set[socket.socket] = set()
        self.port = self._listener.getsockname()[1]
        self.connects: list[str] = []
        # While it is set, new connections are closed at once.
        self.refusing = False
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self) -> None:
        """The connections that exist stay open and carry nothing more. New ones work."""
        self._silenced.update(self._sockets)

    def cut(self) -> None:
        """Breaks the connections that exist, and begins `refusing`."""
        self.refusing = True
        self._shut(*self._sockets)

    def close(self) -> None:
        self._shut(self._listener, *self._sockets)

    @staticmethod
    def _shut(*sockets: socket.socket) -> None:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                if self._proxy:
                    self.connects.append(client.recv(65536).decode())
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                server = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
            if source not in self._silenced:
                sink.shutdown(socket.SHUT_WR)
