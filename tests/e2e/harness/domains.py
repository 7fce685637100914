"""ComputeDomains, and nodes that join them without a kubelet."""

from typing import Any

from . import objects
from .client import Json
from .cluster import Cluster

CLIQUE_LABEL = "nvidia.com/gpu.clique"
CHANNEL_DRIVER = "compute-domain.nvidia.com"
# It shows that NVIDIA's driver is installed.
NVIDIA_CLASS = "compute-domain-daemon.nvidia.com"


def compute_domain(name: str, template: str, **spec: Any) -> Json:
    channel = {"resourceClaimTemplate": {"name": template}}
    return objects.manifest("resource.nvidia.com/v1beta1", "ComputeDomain", name, spec={"channel": channel, **spec})


def join(cluster: Cluster, template: Json, node: str, address: str, clique: str, namespace: str = "default") -> None:
    """Makes a node, and a claim of its name from `template` that holds its channel."""
    peer = objects.node(node, labels={CLIQUE_LABEL: clique}, unschedulable=True)
    peer["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
    spec = template["spec"]["spec"]
    cluster.create(peer, objects.claim(node) | {"metadata": {"name": node, "namespace": namespace}, "spec": spec})
    devices = {
        "results": [{"request": "channel", "driver": CHANNEL_DRIVER, "pool": node, "device": "channel-0"}],
        "config": [each | {"source": "FromClaim"} for each in spec["devices"]["config"]],
    }
    cluster.patch("ResourceClaim", f"{node}/status", {"status": {"allocation": {"devices": devices}}}, namespace)


def status_of(cluster: Cluster, domain: str) -> Json:
    status: Json = cluster.get("ComputeDomain", domain).get("status", {})
    return status


def members_of(cluster: Cluster, domain: str) -> dict[str, str]:
    """Each node's status."""
    return {each["name"]: each["status"] for each in status_of(cluster, domain).get("nodes", [])}
