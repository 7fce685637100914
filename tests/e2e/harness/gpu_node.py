"""berth-agent beside a real kubelet. The GPUs, the driver's files and its programs are stand-ins."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import objects
from .agent import fetch, start_agent
from .client import Json
from .gpu_host import AGENT, GpuHost
from .images import busybox_image
from .node import NODE, Node, shell_pod
from .processes import ROOT, Process
from .waiting import eventually

DEVICE_CLASSES = ROOT / "deploy/helm/berth/files/device-classes.yaml"
DRIVER_ROOT = Path("/run/nvidia/driver")
GPU_CLASS = "gpu.nvidia.com"
# Where the stand-in for nvidia-imex notes its process and its peers.
IMEX_NOTES = Path("/run/fake-imex")

_PROGRAMS = {
    "nvidia-cuda-mps-control": """cd "$CUDA_MPS_PIPE_DIRECTORY"
        if [ "$1" = -f ]; then
          echo "$CUDA_VISIBLE_DEVICES" >/dev/shm/mps-devices; : >commands; echo "$2" >flags
          echo $$ >pid; exec sleep infinity
        fi
        kill -0 "$(cat pid)" || exit
        while read -r command device rest; do case $command in
          get_server_list) cat ../servers 2>/dev/null || : ;;
          get_default_device_pinned_mem_limit) sed -n "s/^set_${command#get_} $device //p" commands | tail -1 ;;
          *) [ -e ../deaf ] || echo $command $device $rest >>commands ;;
        esac; done""",
    "nvidia-imex": f'. "$2"; mkdir -p {IMEX_NOTES}; cd {IMEX_NOTES}\n'
    """look_up() { grep -Ff "$IMEX_NODE_CONFIG_FILE" /etc/hosts | cut -d' ' -f1 >peers; }
        trap look_up USR1; look_up; cp "$2" config; echo $$ >pid; while :; do sleep infinity & wait; done""",
    "nvidia-imex-ctl": f'kill -0 "$(cat {IMEX_NOTES}/pid)" && echo READY',
}
# As in its pod, the agent sees the host under a folder. The mounts exist only for the agent.
_AS_IN_A_POD = """for folder in run var/lib dev/shm proc/1 sys/fs/cgroup; do
  mkdir -p "$0/$folder" && mount --rbind "/$folder" "$0/$folder" || exit
done; exec "$@"
"""
_REPORT = """find /dev -name 'nvidia*' -type c -o -name 'channel*' -type c | sed 's/^/node /'
env | grep -E '^(NVIDIA|CUDA)' | sed 's/^/env /'
cat /tmp/nvidia-mps/commands /dev/shm/mps-devices 2>/dev/null | sed 's/^/mps /'
ls /usr/lib64/libcuda.so.1 /usr/bin/nvidia-smi 2>/dev/null | sed 's/^/file /'
echo end; trap exit TERM; sleep 2147483647 & wait"""


def install_programs(host: GpuHost, under: Path = Path()) -> None:
    for name, script in _PROGRAMS.items():
        host.write(str(under / "usr/bin" / name), f"#!/bin/sh\n{script}\n").chmod(0o755)


def call_plugin(socket: Path, method: str, message: bytes) -> bytes:
    """One gRPC call, as a kubelet would make it."""
    command = ["curl", "-sS", "--http2-prior-knowledge", "--noproxy", "*", "--unix-socket", str(socket)]
    command += ["-H", "content-type: application/grpc", "-H", "te: trailers", "--data-binary", "@-"]
    request = len(message).to_bytes(5, "big") + message
    done = subprocess.run([*command, f"http://localhost/{method}"], input=request, capture_output=True, timeout=120)
    done.check_returncode()
    return done.stdout[5:]


def call_for_claim(host: GpuHost, method: str, claim: Json) -> bytes:
    """NodePrepareResources or NodeUnprepareResources, for an agent that has no kubelet."""

    def field(number: int, value: bytes) -> bytes:
        return bytes([number << 3 | 2, len(value)]) + value

    (socket,) = eventually(lambda: list(host.root.glob("var/lib/kubelet/plugins/berth/berth-gpu-*")))
    names = (claim["metadata"][key].encode() for key in ("namespace", "uid", "name"))
    message = field(1, b"".join(field(number, name) for number, name in enumerate(names, 1)))
    return call_plugin(socket, f"k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/{method}", message)


def with_libraries(*programs: Path | str) -> dict[str, bytes]:
    """For an image: this machine's loader, and the libraries that the programs need."""
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
    return {path[1:]: Path(path).read_bytes() for path in needed}


def run_cuda_pod(node: Node, files: dict[str, bytes], env: str = "") -> str:
    """Runs the agent's CUDA kernel in a container that has claimed a GPU, and gives its output."""
    program = node.cluster.dir / "probe"
    subprocess.run(["strip", "-o", program, AGENT], check=True)
    files = files | with_libraries(AGENT) | {"probe": program.read_bytes()}
    node.import_image(busybox_image("localhost/cuda:1", ["/bin/sh"], files))
    pod = shell_pod("cuda", f"{env} /probe probe kernel 2>&1; true", claim="cuda")
    pod["spec"]["containers"][0]["image"] = "localhost/cuda:1"
    node.cluster.create(objects.claim("cuda", objects.request(device_class=GPU_CLASS)), pod)
    node.await_phase("Succeeded", "cuda")
    return node.logs("cuda")


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class GpuNode:
    """Starts agents on `node`, and pods that report what they were given."""

    def __init__(self, node: Node, gpus: Sequence[Json]) -> None:
        self.node = node
        self.cluster = node.cluster
        # Short, since the paths of sockets begin with it. It goes when the isolation ends.
        self.host = GpuHost(Path(tempfile.mkdtemp(prefix="")), gpus)
        self.host.install_driver(str(DRIVER_ROOT))
        install_programs(self.host, DRIVER_ROOT)
        (self.host.root / "var").mkdir(exist_ok=True)
        (self.host.root / "var/run").symlink_to("../run")
        self.cluster.kubectl("create", "--validate=false", "-f", DEVICE_CLASSES)
        self.agents: list[Process] = []

    def start_agent(self, mode: str = "dra", **config: object) -> Process:
        """Waits until it is ready, as a rolling update does."""
        wrapper = ["unshare", "--mount", "--propagation=private", "sh", "-c", _AS_IN_A_POD, str(self.host.root)]
        settings: Json = {
            "parts": {},
            "paths": {"driver": str(DRIVER_ROOT)},
            "plugin": {"mode": mode, "memorySlices": True},
        }
        agent = start_agent(self.cluster, self.host, NODE, wrapper, **settings, **config)
        self.agents.append(agent)
        eventually(lambda: re.search("gpu(.nvidia.com)?: registered|in the other mode", agent.log()), timeout=120)
        eventually(lambda: _is_ready(agent), timeout=120)
        return agent

    def offered(self, driver: str = GPU_CLASS) -> set[str]:
        """The names of the devices in the node's ResourceSlices."""
        slices = self.cluster.items("ResourceSlice", fieldSelector=f"spec.driver={driver}")
        return {device["name"] for each in slices for device in each["spec"].get("devices", [])}

    def submit(self, name: str, *requests: Json, **options: object) -> None:
        """A reporting pod, with a claim of its name if there are `requests`. `options` are as for objects.pod."""
        if requests:
            self.cluster.create(objects.claim(name, *requests))
        self.cluster.create(shell_pod(name, _REPORT, **({"claim": name} if requests else {}), **options))

    def seen_by(self, pod: str) -> dict[str, set[str]]:
        """The pod's GPU device nodes, environment, driver files and MPS settings, by "node", "env", "file", "mps"."""
        self.node.await_phase("Running", pod)
        eventually(lambda: self.node.logs(pod).endswith("end\n"), timeout=120)
        seen: dict[str, set[str]] = {}
        for line in self.node.logs(pod).splitlines()[:-1]:
            kind, _, value = line.partition(" ")
            seen.setdefault(kind, set()).add(value)
        return seen


def _is_ready(agent: Process) -> bool:
    agent.require_running()
    try:
        fetch(agent, "/readyz")
    except OSError:
        return False
    return True
