"""An etcd server, and enough of its JSON gateway to put a cluster back as it was, or to compact its history."""

import http.client
import json
from base64 import b64decode, b64encode
from contextlib import closing
from pathlib import Path

from .client import Json
from .processes import Process, free_port, program


def _encode(data: bytes) -> str:
    return b64encode(data).decode()


class Etcd:
    def __init__(self, folder: Path) -> None:
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        peer = f"http://127.0.0.1:{free_port()}"
        self.data = folder / "etcd"
        self._log = folder / "etcd.log"
        self._command = [
            program("etcd"),
            f"--data-dir={self.data}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--log-level=warn",
        ]
        self.start()

    def start(self) -> None:
        """Starts it again after `process.kill()`, on the same ports and with what `data` holds. Returns at once."""
        self.process = Process(self._command, self._log)

    def answers(self) -> bool:
        self.process.require_running()
        try:
            return self.revision() > 0
        except (OSError, RuntimeError):
            return False

    def revision(self) -> int:
        return int(self._call("range", {"key": _encode(b"any")})["header"]["revision"])

    def compact(self) -> None:
        self._call("compaction", {"revision": self.revision(), "physical": True})

    def read(self, prefix: bytes, keys_only: bool = False) -> dict[bytes, bytes]:
        end = prefix[:-1] + bytes([prefix[-1] + 1])
        found = self._call("range", {"key": _encode(prefix), "range_end": _encode(end), "keys_only": keys_only})
        return {b64decode(entry["key"]): b64decode(entry.get("value", "")) for entry in found.get("kvs", [])}

    def put(self, key: bytes, value: bytes) -> None:
        self._call("put", {"key": _encode(key), "value": _encode(value)})

    def delete(self, keys: list[bytes]) -> None:
        batch = 128  # etcd's default limit on operations in a transaction
        for start in range(0, len(keys), batch):
            deletions = [{"request_delete_range": {"key": _encode(key)}} for key in keys[start : start + batch]]
            self._call("txn", {"success": deletions})

    def _call(self, operation: str, body: Json) -> Json:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("POST", f"/v3/kv/{operation}", json.dumps(body))
            response = connection.getresponse()
            answer: Json = json.load(response)
        if response.status != 200:
            raise RuntimeError(f"etcd refused {operation}: {answer}")
        return answer
