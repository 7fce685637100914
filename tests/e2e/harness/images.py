"""Container images, made without a registry or a builder."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .client import Json

BUSYBOX = "localhost/busybox:1"
PAUSE = "localhost/pause:1"

_OCI = "application/vnd.oci.image"


def _archive(files: Mapping[str, bytes], links: Mapping[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()


def busybox_image(
    name: str,
    command: Sequence[str],
    files: Mapping[str, bytes] | None = None,
    env: Sequence[str] = ("PATH=/bin:/usr/bin",),
) -> bytes:
    """An OCI archive of the static busybox, and of `files`, whose paths have no leading slash."""
    busybox = shutil.which("busybox")
    if not busybox:
        raise FileNotFoundError("busybox is not on PATH; ./dev test node installs it")
    applets = subprocess.run([busybox, "--list"], check=True, text=True, capture_output=True).stdout.split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    blobs: dict[str, bytes] = {}

    def store(media_type: str, content: bytes | Json) -> Json:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = data
        return {"mediaType": f"{_OCI}.{media_type}", "digest": f"sha256:{digest}", "size": len(data)}

    layer = store("layer.v1.tar", _archive({"bin/busybox": Path(busybox).read_bytes(), **(files or {})}, links))
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": list(env), "Cmd": list(command)},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = {"schemaVersion": 2, "config": store("config.v1+json", config), "layers": [layer]}
    entry = store("manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": name}}
    index = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    return _archive({"oci-layout": b'{"imageLayoutVersion":"1.0.0"}', "index.json": index, **blobs})


def standard_images() -> list[bytes]:
    """BUSYBOX and PAUSE. Both wait for SIGTERM, unless a pod gives a command."""
    wait = ["/bin/sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]
    return [busybox_image(name, wait) for name in (BUSYBOX, PAUSE)]
