"""Finding programs, and running them with their output in a log file."""

import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BERTH = Path(os.environ.get("BERTH_BINARY", ROOT / "build/bin/berth"))
CRDS = ROOT / "deploy/helm/berth/crds"
# Where ./dev installs what it fetches.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"


def program(name: str) -> str:
    """The path of etcd, helm or a Kubernetes program, from KUBEBUILDER_ASSETS, where ./dev puts them, or PATH."""
    installed = [str(CACHE / prefix / "bin") for prefix in ("kubernetes-1.34.3", "helm")]
    # PATH comes last, since many machines have a kubectl of another version there.
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), *installed, os.environ.get("PATH")]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if not found:
        raise FileNotFoundError(f"{name} is in neither KUBEBUILDER_ASSETS nor PATH; ./dev test installs it")
    return found


def free_port() -> int:
    """Below the ports that the kernel hands out, so that no client takes it before the server does."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Process:
    """A child whose output is appended to `log_path`. `env` is added to this process's environment."""

    def __init__(self, command: Sequence[object], log_path: Path, env: Mapping[str, str] | None = None) -> None:
        self.log_path = log_path
        # Where setpriv exists, a test run that is killed takes its servers with it.
        guard = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        with log_path.open("ab") as log:
            self._child = subprocess.Popen(
                [*guard, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def log_tail(self, lines: int = 60) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def require_running(self) -> None:
        if not self.running:
            raise AssertionError(f"{self.log_path.stem} exited with {self._child.returncode}:\n{self.log_tail(20)}")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        """The exit status, negative for a signal."""
        return self._child.wait(timeout)

    def terminate(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self._child.terminate()
        return self.wait()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()
