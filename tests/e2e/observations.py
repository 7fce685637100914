"""What the scheduler's tests read from a cluster, and the obstacles that they put in it."""

import re
import urllib.request

from harness import ApiError, Cluster, Json, Process, eventually, path_of
from harness import objects as o

FINALIZER = "resource.kubernetes.io/delete-protection"


def wait_for_log(process: Process, text: str) -> None:
    def is_logged() -> bool:
        process.require_running()
        return text in process.log()

    eventually(is_logged)


def wait_until_deciding(process: Process) -> Process:
    wait_for_log(process, "every list is in")
    return process


def metric(process: Process, series: str) -> float | None:
    """The value of one series on the process's /metrics."""
    address = eventually(lambda: re.findall(r"/readyz on (http://\S+)", process.log()))[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/metrics") as answer:
        found = re.search(rf"^{re.escape(series)} (\S+)$", answer.read().decode(), re.M)
    return float(found[1]) if found else None


def writes_to(cluster: Cluster, *resources: str) -> int:
    """How many writes the API server has counted."""
    lines = re.findall(r"^apiserver_request_total\{(.*)\} (\d+)$", cluster.request("GET", "/metrics")["text"], re.M)
    return sum(
        int(count)
        for labels, count in lines
        if re.search(rf'\bresource="({"|".join(resources)})"', labels) and not re.search('"(GET|LIST|WATCH)"', labels)
    )


def why(cluster: Cluster, pod: str) -> str:
    """The message of a waiting pod."""
    return cluster.scheduled_condition(pod).get("message", "")


def events(cluster: Cluster, reason: str) -> list[tuple[str, str]]:
    """The object's name and the message of each event with that reason."""
    found = cluster.items("Event", fieldSelector=f"reason={reason}")
    return sorted((each["involvedObject"]["name"], each["message"]) for each in found)


def status(cluster: Cluster, kind: str, name: str) -> Json:
    return (cluster.find(kind, name) or {}).get("status", {})


def annotation(cluster: Cluster, queue: str, key: str) -> str | None:
    annotations: dict[str, str] = (cluster.find("Queue", queue) or {}).get("metadata", {}).get("annotations", {})
    return annotations.get(key)


def pod_names(cluster: Cluster) -> list[str]:
    return sorted(pod["metadata"]["name"] for pod in cluster.items("Pod"))


def devices(cluster: Cluster, claim: str) -> list[str]:
    return o.allocated_devices(cluster.get("ResourceClaim", claim))


def users(claim: Json) -> list[str]:
    return sorted(user["name"] for user in claim["status"].get("reservedFor", []))


def is_free(cluster: Cluster, claim: str) -> bool:
    stored = cluster.get("ResourceClaim", claim)
    return not stored["status"] and not stored["metadata"].get("finalizers")


def gang_with_claims(name: str, size: int) -> list[Json]:
    """A PodGroup and its pods, each with a claim of the pod's own name for one GPU."""
    names = [f"{name}-{index}" for index in range(size)]
    return [o.pod_group(name, size), *map(o.claim, names), *(o.pod(each, group=name, claim=each) for each in names)]


def forbid(cluster: Cluster, kind: str, name: str, subresource: str) -> None:
    """Has admission refuse binding a pod, or writing a claim's status, until `allow`."""
    group, plural = ("", "pods") if kind == "Pod" else ("resource.k8s.io", "resourceclaims")
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": [f"{plural}/{subresource}"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.name != '{name}'", "message": "forbidden by the test"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    version = "admissionregistration.k8s.io/v1"
    cluster.create(
        o.manifest(version, "ValidatingAdmissionPolicy", name, spec=policy),
        o.manifest(version, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    )

    def is_refused() -> bool:
        path = f"{path_of(kind, name)}/{subresource}?dryRun=All"
        try:
            if kind == "Pod":
                cluster.request("POST", path, o.manifest("v1", "Binding", name, target={"name": "any"}))
            else:
                cluster.request("PATCH", path, {}, "application/merge-patch+json")
        except ApiError as error:
            return "forbidden by the test" in error.body
        return False

    eventually(is_refused)


def allow(cluster: Cluster, name: str) -> None:
    cluster.delete("ValidatingAdmissionPolicyBinding", name)


def custom_resource(api_version: str, kind: str, fields: Json, *, scope: str, has_status: bool) -> Json:
    """A CRD whose spec and status have only the given fields, as another project's might."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "properties": {part: {"type": "object", "properties": fields[part]} for part in fields}}
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [served | {"subresources": {"status": {}} if has_status else {}}],
    }
    return o.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
