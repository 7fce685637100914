"""KubeRay's CRDs: the real ones under BERTH_TEST_DATA, or else look-alikes. No operator runs."""

import os
from pathlib import Path
from typing import Any

from .client import ApiError, Json, path_of
from .cluster import Cluster
from .objects import manifest, pod
from .waiting import eventually

RAY = "ray.io/v1"
_KINDS = ("RayCluster", "RayJob")
_REAL_CRDS = Path(os.environ.get("BERTH_TEST_DATA", "/nonexistent")) / "crds/kuberay"


def _definition(kind: str) -> Json:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": "ray.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.ray.io", spec=spec)


def ray_cluster_spec(**head: Any) -> Json:
    """A cluster that has only a head. The arguments are those of `objects.pod`."""
    return {"headGroupSpec": {"template": {"spec": pod("head", **head)["spec"]}}}


def install_ray_crds(cluster: Cluster) -> None:
    """Returns once both kinds are served and can be discovered. They last until the cluster is reset."""
    if _REAL_CRDS.exists():
        files = [f"--filename={_REAL_CRDS}/ray.io_{kind.lower()}s.yaml" for kind in _KINDS]
        cluster.kubectl("create", "--validate=false", *files)
    else:
        cluster.create(*map(_definition, _KINDS))

    def served() -> bool:
        try:
            for kind in _KINDS:
                cluster.request("GET", path_of(kind))
            return {each["kind"] for each in cluster.request("GET", f"/apis/{RAY}")["resources"]} >= set(_KINDS)
        except ApiError:
            return False

    eventually(served)
