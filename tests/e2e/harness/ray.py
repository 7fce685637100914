"""Look-alikes of KubeRay's CRDs, which keep any field. No operator runs: a test writes what it would."""

from .client import ApiError, Client, Json, path_of
from .objects import manifest
from .waiting import eventually

RAY = "ray.io/v1"
_KINDS = ("RayCluster", "RayJob")


def _definition(kind: str) -> Json:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": "ray.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.ray.io", spec=spec)


def install_ray_crds(cluster: Client) -> None:
    """Returns once both kinds are served and can be discovered. They last until the cluster is reset."""
    cluster.create(*map(_definition, _KINDS))

    def served() -> bool:
        try:
            for kind in _KINDS:
                cluster.request("GET", path_of(kind))
            return {each["kind"] for each in cluster.request("GET", f"/apis/{RAY}")["resources"]} >= set(_KINDS)
        except ApiError:
            return False

    eventually(served)
