"""Builders for Kubernetes objects. Keyword arguments in camelCase go into the spec as they are."""

from typing import Any

from .client import Json

DRIVER = "gpu.example.com"
PLUGIN_GPU = "nvidia.com/gpu"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"

_DRA = "resource.k8s.io/v1"
_VOLCANO = "scheduling.volcano.sh/v1beta1"


def manifest(api_version: str, kind: str, name: str, metadata: Json | None = None, **fields: Any) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def namespace(name: str, **metadata: Any) -> Json:
    return manifest("v1", "Namespace", name, metadata)


def priority_class(name: str, value: int, **fields: Any) -> Json:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def node(name: str, *, gpus: int = 0, resources: Json | None = None, labels: Json | None = None, **spec: Any) -> Json:
    """A Ready node. `gpus` are a device plugin's; `resource_slice` gives it DRA devices."""
    allocatable = {"cpu": "64", "memory": "512Gi", "pods": "110"} | _plugin_gpus(gpus) | (resources or {})
    status = {"capacity": allocatable, "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"labels": {"kubernetes.io/hostname": name, **(labels or {})}}
    return manifest("v1", "Node", name, metadata, spec=spec, status=status)


def pod(
    name: str,
    *,
    gpus: int = 0,
    requests: Json | None = None,
    claim: str | None = None,
    template: str | None = None,
    group: str | None = None,
    queue: str | None = None,
    labels: Json | None = None,
    namespace: str = "default",
    **spec: Any,
) -> Json:
    """A pod for berth. `gpus` are a device plugin's; `claim` or `template` names its DRA claim."""
    resources: Json = {"requests": {"cpu": "1", "memory": "1Gi", **(requests or {})}, "limits": _plugin_gpus(gpus)}
    defaults: Json = {
        "schedulerName": "berth",
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "main", "image": "example.com/trainer", "resources": resources}],
    }
    if claim or template:
        source: Json = {"resourceClaimName": claim} if claim else {"resourceClaimTemplateName": template}
        defaults["resourceClaims"] = [{"name": "gpu", **source}]
        resources["claims"] = [{"name": "gpu"}]
    annotations = {key: value for key, value in ((GROUP_ANNOTATION, group), (QUEUE_ANNOTATION, queue)) if value}
    metadata = {"namespace": namespace, "labels": labels or {}, "annotations": annotations}
    return manifest("v1", "Pod", name, metadata, spec=defaults | spec)


def queue(name: str, **spec: Any) -> Json:
    return manifest(_VOLCANO, "Queue", name, spec=spec)


def pod_group(name: str, min_member: int, queue: str = "default", **spec: Any) -> Json:
    return manifest(_VOLCANO, "PodGroup", name, spec={"minMember": min_member, "queue": queue, **spec})


def gang(name: str, size: int, *, min_member: int | None = None, queue: str = "default", **each_pod: Any) -> list[Json]:
    """A PodGroup and its pods, which are called NAME-0, NAME-1 and so on."""
    members = [pod(f"{name}-{index}", group=name, **each_pod) for index in range(size)]
    return [pod_group(name, size if min_member is None else min_member, queue), *members]


def device_class(name: str = DRIVER, selector: str | None = None, **spec: Any) -> Json:
    """By default it selects the devices of the driver with the same name."""
    selectors = _selectors(selector or f"device.driver == '{name}'")
    return manifest(_DRA, "DeviceClass", name, spec=selectors | spec)


def gpu(index: int, model: str = "H100", memory: str = "80Gi", **fields: Any) -> Json:
    attributes = {"index": {"int": index}, "model": {"string": model}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": memory}}, **fields}


def resource_slice(node_name: str, devices: list[Json], driver: str = DRIVER, **spec: Any) -> Json:
    """The only slice of a pool that is named after its node."""
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    defaults = {"nodeName": node_name, "driver": driver, "pool": pool, "devices": devices}
    return manifest(_DRA, "ResourceSlice", f"{node_name}.{driver}", spec=defaults | spec)


def gpu_node(name: str, gpus: int = 8, model: str = "H100", memory: str = "80Gi") -> list[Json]:
    """A node and the slice of its DRA GPUs."""
    return [node(name), resource_slice(name, [gpu(index, model, memory) for index in range(gpus)])]


def request(
    count: int = 1, selector: str | None = None, *, name: str = "gpu", device_class: str = DRIVER, **exactly: Any
) -> Json:
    amount = {} if exactly.get("allocationMode") == "All" else {"allocationMode": "ExactCount", "count": count}
    return {"name": name, "exactly": {"deviceClassName": device_class, **amount, **_selectors(selector), **exactly}}


def claim(name: str, *requests: Json, **devices: Any) -> Json:
    """Without `requests`, a claim for one GPU. `devices` is, say, constraints=[...]."""
    return manifest(
        _DRA, "ResourceClaim", name, spec={"devices": {"requests": list(requests) or [request()], **devices}}
    )


def claim_template(name: str, *requests: Json, **devices: Any) -> Json:
    return manifest(_DRA, "ResourceClaimTemplate", name, spec={"spec": claim(name, *requests, **devices)["spec"]})


def allocated_devices(stored_claim: Json) -> list[str]:
    """What a claim was given, each as POOL/DEVICE."""
    results = stored_claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{result['pool']}/{result['device']}" for result in results]


def _plugin_gpus(count: int) -> Json:
    return {PLUGIN_GPU: str(count)} if count else {}


def _selectors(expression: str | None) -> Json:
    return {"selectors": [{"cel": {"expression": expression}}]} if expression else {}
