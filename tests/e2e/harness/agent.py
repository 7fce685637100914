"""Running berth-agent on a GpuHost, with no more than the permissions that it is shipped with."""

import json
import os
import re
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence

from . import objects
from .client import Json
from .cluster import Cluster
from .gpu_host import AGENT, GpuHost
from .processes import Process
from .waiting import eventually

# For tests that have no kubelet to offer GPUs to.
NO_PLUGINS: Json = {"plugin": False, "computeDomains": False}


def run_agent(*args: object, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end, with no cluster."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    environment |= {"KUBECONFIG": os.devnull, **(env or {})}
    return subprocess.run([AGENT, *map(str, args)], env=environment, text=True, capture_output=True, timeout=120)


def start_agent(
    cluster: Cluster, host: GpuHost | None, node: str = "n1", wrapper: Sequence[str] = (), **config: object
) -> Process:
    """Returns at once. Without a `host`, the agent looks at this machine. `wrapper` goes before the command."""
    file = cluster.dir / f"agent-{len(cluster.spawned)}.yaml"
    file.write_text(json.dumps({"parts": NO_PLUGINS} | config))
    flags = [f"--kubeconfig={cluster.kubeconfig_of('berth-agent')}", f"--config={file}", f"--node-name={node}"]
    flags += ["--listen=127.0.0.1:0", f"--host-root={host.root if host else '/'}"]
    return cluster.spawn("berth-agent", [*wrapper, AGENT, "run", *flags], host.env if host else None)


def gpu_worker(name: str = "n1", runtime: str = "containerd://1.7.24") -> Json:
    node = objects.node(name)
    node["status"]["nodeInfo"] = {"containerRuntimeVersion": runtime}
    return node


def fetch(agent: Process, path: str) -> str:
    address = eventually(lambda: re.search(r" on (http://\S+)", agent.log()))
    assert address
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address[1] + path) as answer:
        return str(answer.read().decode())


def series(agent: Process, name: str, **wanted: str) -> list[tuple[dict[str, str], float]]:
    """The labels and value of each series of that name that has the `wanted` labels."""
    lines = re.findall(rf"^{name}{{(.*)}} (\S+)$", fetch(agent, "/metrics"), re.M)
    found = [(dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for labels, value in lines]
    return [each for each in found if wanted.items() <= each[0].items()]


def hold(cluster: Cluster, name: str, device: str, metadata: Json | None = None, **result: object) -> Json:
    """Makes a running pod on n1 whose claim was given that device. `result` adds to the allocation."""
    results: list[Json] = [{"request": "gpu", "driver": "gpu.nvidia.com", "pool": "n1", "device": device, **result}]
    cluster.create(objects.claim(name))
    cluster.patch("ResourceClaim", f"{name}/status", {"status": {"allocation": {"devices": {"results": results}}}})
    pod = objects.pod(name, claim=name, nodeName="n1")
    pod["metadata"] |= metadata or {}
    (made,) = cluster.create(pod)
    cluster.run_pod(name)
    return made
