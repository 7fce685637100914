"""A real kubelet and containerd, which join a Cluster. They run only under scripts/isolate.sh."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Self

from . import objects
from .client import Json, path_of
from .cluster import ALL_DRA_GATES, Cluster, Options
from .images import BUSYBOX, PAUSE, standard_images
from .processes import CACHE, Process, program
from .waiting import eventually

NODE = "node1"
KUBELET_ROOT = Path("/var/lib/kubelet")
CDI_FOLDER = Path("/run/cdi")

_CONTAINERD_CONFIG = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{pause}"
  restrict_oom_score_adj = true
  enable_cdi = true
  cdi_spec_dirs = ["{cdi}"]
  cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{networks}" }}
"""
_PATIENCE = 120


def is_isolated() -> bool:
    """Whether this process runs under scripts/isolate.sh, where the kernel's settings cannot be changed."""
    return "BERTH_NODE_ADDRESS" in os.environ and bool(os.statvfs("/proc/sys/vm").f_flag & os.ST_RDONLY)


def cluster_options() -> Options:
    """For a control plane that can reach the kubelet, as `kubectl logs` and `exec` need."""
    gates = ALL_DRA_GATES | {"ResourceHealthStatus": True}
    return Options(feature_gates=gates, apiserver_flags=["--kubelet-preferred-address-types=InternalIP"])


def shell_pod(name: str, script: str | None = None, **options: Any) -> Json:
    """A pod for berth that runs `script` once, or waits to be deleted. `options` are as for objects.pod."""
    defaults: Json = {"requests": {"cpu": "1m", "memory": "1Mi"}, "restartPolicy": "Never"}
    pod = objects.pod(name, **(defaults | options))
    pod["spec"]["containers"][0] |= {"image": BUSYBOX, "imagePullPolicy": "Never"}
    if script:
        pod["spec"]["containers"][0]["command"] = ["/bin/sh", "-c", script]
    return pod


def runtime_path() -> str:
    """A PATH that has containerd."""
    return os.pathsep.join([str(CACHE / "containerd/usr/bin"), os.environ["PATH"]])


def containerd_config(folder: Path, ipam: Json) -> Path:
    """Writes it into `folder`, with that of the pods' network."""
    networks = folder / "networks"
    networks.mkdir(exist_ok=True)
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]}
    (networks / "pods.conflist").write_text(json.dumps(network))
    config = folder / "containerd.toml"
    config.write_text(_CONTAINERD_CONFIG.format(pause=PAUSE, cdi=CDI_FOLDER, networks=networks))
    return config


def kubelet_config(cluster: Cluster, address: str) -> Json:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "healthzPort": 0,
        # Nothing outside the private network can reach it.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": dict.fromkeys(("memory.available", "nodefs.available", "imagefs.available"), "0%"),
        "volumePluginDir": str(KUBELET_ROOT / "volumeplugins"),
        "nodeStatusUpdateFrequency": "1s",
        "featureGates": dict(cluster.options.feature_gates),
    }


class Node:
    """`with` starts containerd and the kubelet, and waits until the node is ready. `settings` are the kubelet's."""

    def __init__(self, cluster: Cluster, **settings: object) -> None:
        if not is_isolated():
            raise RuntimeError("a kubelet changes the kernel's settings; run this through ./dev test node")
        self.cluster = cluster
        self.address = os.environ["BERTH_NODE_ADDRESS"]
        self.settings = settings
        self._path = runtime_path()

    def __enter__(self) -> Self:
        self._start_containerd()
        self.start_kubelet()
        return self

    def __exit__(self, *_: object) -> None:
        """Containers run on until the isolation ends."""
        self.kubelet.kill()
        self.containerd.kill()

    def start_kubelet(self, *more_flags: str) -> None:
        """Starts it again after `kubelet.kill()`, with what `settings` now holds."""
        config = self.cluster.dir / "kubelet.json"
        config.write_text(json.dumps(kubelet_config(self.cluster, self.address) | self.settings))
        flags = [f"--config={config}", f"--kubeconfig={self.cluster.kubeconfig}", f"--node-ip={self.address}"]
        self.kubelet = Process([program("kubelet"), *flags, *more_flags], self.cluster.dir / "kubelet.log")
        eventually(self._is_ready, timeout=_PATIENCE)

    def restart_kubelet(self, **settings: object) -> None:
        self.kubelet.kill()
        self.settings |= settings
        self.start_kubelet()

    def import_image(self, archive: bytes) -> None:
        self._ctr("images", "import", "-", stdin=archive).check_returncode()

    def logs(self, pod: str, namespace: str = "default") -> str:
        return str(self.cluster.request("GET", path_of("Pod", f"{pod}/log", namespace))["text"])

    def phase(self, pod: str, namespace: str = "default") -> str:
        return str(self.cluster.get("Pod", pod, namespace)["status"]["phase"])

    def await_phase(self, phase: str, *pods: str) -> None:
        eventually(lambda: {pod: self.phase(pod) for pod in pods}, dict.fromkeys(pods, phase), timeout=_PATIENCE)

    def delete_pods(self, *pods: str) -> None:
        """Waits until the kubelet has stopped them and released what they held."""
        for pod in pods:
            self.cluster.delete("Pod", pod, grace_seconds=1)
        eventually(lambda: [pod for pod in pods if self.cluster.find("Pod", pod)], [], timeout=_PATIENCE)

    def _ctr(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        command = [str(shutil.which("ctr", path=self._path)), "--namespace=k8s.io", *args]
        return subprocess.run(command, input=stdin, capture_output=True, timeout=_PATIENCE)

    def _start_containerd(self) -> None:
        config = containerd_config(self.cluster.dir, {"type": "host-local", "subnet": "203.0.113.0/24"})
        command = [shutil.which("containerd", path=self._path), f"--config={config}"]
        self.containerd = Process(command, self.cluster.dir / "containerd.log", {"PATH": self._path})
        eventually(self._containerd_answers, timeout=_PATIENCE)
        for image in standard_images():
            self.import_image(image)

    def _containerd_answers(self) -> bool:
        self.containerd.require_running()
        return Path("/run/containerd/containerd.sock").exists() and self._ctr("version").returncode == 0

    def _is_ready(self) -> bool:
        self.kubelet.require_running()
        node = self.cluster.find("Node", NODE) or {}
        conditions = node.get("status", {}).get("conditions", [])
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
