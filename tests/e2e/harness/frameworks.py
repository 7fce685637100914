"""PyTorch, Open MPI and Ray from conda-forge, in place of the images that the examples name."""

import re
import subprocess
from pathlib import Path

from .client import Json
from .images import busybox_image
from .processes import CACHE

# Where ./dev installs the frameworks. Pods mount it, since three copies in an image would take minutes to unpack.
PREFIX = CACHE / "frameworks"
IMAGE = "localhost/frameworks:1"


def image() -> bytes:
    """Busybox, and what conda-forge's programs need of a system."""
    linked = subprocess.check_output(["ldd", PREFIX / "bin/sshd", PREFIX / "bin/python", "/bin/bash"], text=True)
    libraries = {Path(each) for each in re.findall(r"\s(/lib\S+) \(", linked)}
    libraries |= {each.with_name("librt.so.1") for each in libraries if each.name == "libc.so.6"}
    files = {str(each.relative_to("/")): each.read_bytes() for each in libraries}
    files |= {
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\nsshd:x:100:100::/var/empty:/bin/false\n",
        "etc/group": b"root:x:0:\nsshd:x:100:\n",
        "bin/bash": Path("/bin/bash").read_bytes(),
        "usr/bin/env": b'#!/bin/sh\nexec /bin/env "$@"\n',
        "tmp/.keep": b"",
        "var/empty/.keep": b"",
        # Without this file, Ray's dashboard asks the clouds' metadata services where it runs.
        "root/ray_bootstrap_config.yaml": b"{}",
    }
    env = [f"PATH={PREFIX}/bin:/bin", "RAY_USAGE_STATS_ENABLED=0", "OMP_NUM_THREADS=1"]
    # Ray gives up on its own processes when they answer slowly, as they do with three nodes on a few cores.
    env += ["RAY_health_check_failure_threshold=100", "RAY_agent_register_timeout_ms=300000"]
    return busybox_image(IMAGE, ["/bin/sh"], files, env)


def use_image(pod_spec: Json, env: dict[str, str]) -> None:
    """Changes no more than the image, and adds those variables."""
    pod_spec.setdefault("volumes", []).append({"name": "frameworks", "hostPath": {"path": str(PREFIX)}})
    mount = {"name": "frameworks", "mountPath": str(PREFIX), "readOnly": True}
    for container in pod_spec["containers"]:
        container |= {"image": IMAGE, "imagePullPolicy": "Never"}
        container.setdefault("volumeMounts", []).append(mount)
        container.setdefault("env", []).extend({"name": name, "value": value} for name, value in env.items())
