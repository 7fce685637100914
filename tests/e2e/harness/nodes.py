"""Several real kubelets, each in namespaces of its own, with routes between their pods and CoreDNS.

They run only under scripts/isolate.sh, whose private network has no way out.
"""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .cluster import Cluster, Options
from .images import standard_images
from .node import containerd_config, is_isolated, kubelet_config, runtime_path
from .objects import PLUGIN_GPU
from .processes import ROOT, Process, program
from .waiting import eventually

GATEWAY = "192.0.2.1"
_BRIDGE = "node0"
_PATIENCE = 180
_START = """set -e
containerd --config=containerd.toml >containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
for image in ../image-*.tar; do ctr --namespace=k8s.io images import "$image"; done
"$@"
"""


def cluster_options() -> Options:
    """With no kube-proxy, pods find the API server because the Service `kubernetes` has the gateway's address."""
    flags = [
        "--bind-address=0.0.0.0",
        "--service-cluster-ip-range=192.0.2.0/29",
        "--kubelet-preferred-address-types=InternalIP",
        "--default-unreachable-toleration-seconds=5",
    ]
    return Options(feature_gates={}, apiserver_flags=flags, port=443, admit_service_accounts=True)


def _ip(command: str) -> str:
    return subprocess.run(["ip", *command.split()], check=True, text=True, stdout=subprocess.PIPE).stdout


class Nodes:
    """Starts the controller manager, DNS, and nodes that each offer one GPU that is no more than a count."""

    def __init__(self, cluster: Cluster, count: int, images: list[bytes], coredns: Path) -> None:
        if not is_isolated():
            raise RuntimeError("a kubelet changes the kernel's settings; run this through ./dev test frameworks")
        self.cluster = cluster
        self.names = [f"node{number}" for number in range(1, count + 1)]
        # These belong to the private network and the private cgroup.
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        if (controllers := Path("/sys/fs/cgroup/cgroup.controllers")).exists():
            enabled = " ".join(f"+{name}" for name in controllers.read_text().split())
            controllers.with_name("cgroup.subtree_control").write_text(enabled)
        _ip(f"route add 192.0.2.0/24 dev {_BRIDGE}")
        self._start_controllers()
        self._start_dns(coredns)
        for index, image in enumerate([*standard_images(), *images]):
            (cluster.dir / f"image-{index}.tar").write_bytes(image)
        self._processes = [self._start_node(index, name) for index, name in enumerate(self.names)]
        eventually(self._ready, self.names, timeout=_PATIENCE)
        for name in self.names:
            cluster.patch("Node", f"{name}/status", {"status": {"capacity": {PLUGIN_GPU: "1"}}})

    def stand_in_for(self, address: str) -> None:
        """Makes an address on the Internet one of the private network's own."""
        _ip(f"address add {address}/32 dev lo")

    def power_off(self, name: str) -> None:
        """Nobody is told. Its containers end with the first process of its namespace."""
        _ip(f"link set {name} down")
        for pid in _ip(f"netns pids {name}").split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def stop(self) -> None:
        for name, process in zip(self.names, self._processes, strict=True):
            if process.running:
                self.power_off(name)
            process.wait(_PATIENCE)

    def _start_controllers(self) -> None:
        flags = [f"--kubeconfig={self.cluster.kubeconfig}", f"--root-ca-file={self.cluster.ca_file}"]
        flags += ["--secure-port=0", "--leader-elect=false", "--node-monitor-grace-period=20s"]
        flags += [f"--flex-volume-plugin-dir={self.cluster.dir / 'volume-plugins'}", "--pvclaimbinder-sync-period=2s"]
        self.cluster.spawn("kube-controller-manager", [program("kube-controller-manager"), *flags])

    def _start_dns(self, coredns: Path) -> None:
        config = self.cluster.dir / "Corefile"
        source = f"kubernetes {{\nkubeconfig {self.cluster.kubeconfig} test\n}}"
        # With no forwarder, any other name is refused.
        config.write_text(f"cluster.local {{\nbind {GATEWAY}\nerrors\n{source}\n}}\n")
        self.cluster.spawn("coredns", [coredns, "-conf", config])

    def _start_node(self, index: int, name: str) -> Process:
        address, pods = f"192.0.2.{11 + index}", f"198.51.100.{32 * index}/27"
        _ip(f"netns add {name}")
        _ip(f"link add {name} up master {_BRIDGE} type veth peer name eth0 netns {name}")
        for step in ("link set lo up", "link set eth0 up", f"address add {address}/24 dev eth0"):
            _ip(f"-netns {name} {step}")
        _ip(f"-netns {name} route add default via {GATEWAY}")
        _ip(f"route add {pods} via {address}")

        folder = self.cluster.dir / name
        folder.mkdir()
        containerd_config(folder, {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]})
        settings = {"clusterDNS": [GATEWAY], "clusterDomain": "cluster.local", "nodeLeaseDurationSeconds": 12}
        (folder / "kubelet.json").write_text(json.dumps(kubelet_config(self.cluster, address) | settings))
        (folder / "kubeconfig").write_text(json.dumps(self.cluster.kubeconfig_for(server=f"https://{GATEWAY}")))
        kubelet = [program("kubelet"), "--config=kubelet.json", "--kubeconfig=kubeconfig", f"--node-ip={address}"]
        command = [ROOT / "scripts/isolate.sh", "--node", name, "env", "-C", folder, "sh", "-c", _START, "sh", *kubelet]
        return self.cluster.spawn(name, command, {"PATH": runtime_path(), "TMPDIR": str(folder)})

    def _ready(self) -> list[str]:
        for process in self._processes:
            process.require_running()
        return [
            node["metadata"]["name"]
            for node in self.cluster.items("Node")
            if any((each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", []))
        ]
