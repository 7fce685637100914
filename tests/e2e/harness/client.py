"""A small Kubernetes client that shares no code with berth."""

import http.client
import json
import select
import ssl
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from . import versions

Json = dict[str, Any]

_PARALLEL_WRITES = 8


class _Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool


def _group(api_version: str, namespaced: str = "", cluster_scoped: str = "") -> dict[str, _Resource]:
    def plural(kind: str) -> str:
        lower = kind.lower()
        return lower[:-1] + "ies" if lower.endswith("y") else lower + ("es" if lower.endswith("s") else "s")

    kinds = f"{namespaced} {cluster_scoped}".split()
    return {kind: _Resource(api_version, plural(kind), kind in namespaced.split()) for kind in kinds}


_RESOURCES = {
    **_group(
        "v1", "Pod Event ConfigMap Secret ServiceAccount PersistentVolumeClaim", "Node Namespace PersistentVolume"
    ),
    **_group("v1", "Service LimitRange ResourceQuota"),
    **_group("apiextensions.k8s.io/v1", cluster_scoped="CustomResourceDefinition"),
    **_group("apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet"),
    **_group("batch/v1", "Job"),
    "VolcanoJob": _Resource("batch.volcano.sh/v1alpha1", "jobs", namespaced=True),
    **_group("batch.volcano.sh/v1alpha1", "CronJob"),
    **_group("flow.volcano.sh/v1alpha1", "JobFlow JobTemplate"),
    **_group("berth.dev/v1alpha1", "UsageRecord Inquiry", "Reservation"),
    **_group("bus.volcano.sh/v1alpha1", "Command"),
    **_group("coordination.k8s.io/v1", "Lease"),
    **_group("jobset.x-k8s.io/v1alpha2", "JobSet"),
    **_group("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    **_group("networking.k8s.io/v1", "NetworkPolicy"),
    **_group("node.k8s.io/v1", cluster_scoped="RuntimeClass"),
    **_group("performance.openshift.io/v2", cluster_scoped="PerformanceProfile"),
    **_group("policy/v1", "PodDisruptionBudget"),
    **_group("ray.io/v1", "RayCluster RayJob"),
    **_group("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    **_group(
        "admissionregistration.k8s.io/v1", cluster_scoped="ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
    ),
    **_group("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    **_group("resource.k8s.io/v1alpha3", cluster_scoped="DeviceTaintRule"),
    **_group("resource.nvidia.com/v1beta1", "ComputeDomain"),
    **_group("scheduling.k8s.io/v1", cluster_scoped="PriorityClass"),
    **_group("scheduling.volcano.sh/v1beta1", "PodGroup", "Queue"),
    **_group("storage.k8s.io/v1", "CSIStorageCapacity", "StorageClass CSIDriver CSINode VolumeAttachment"),
    **_group("topology.node.k8s.io/v1alpha2", cluster_scoped="NodeResourceTopology"),
    **_group("topology.volcano.sh/v1alpha1", cluster_scoped="HyperNode"),
    **_group("tuned.openshift.io/v1", "Tuned"),
}


def path_of(kind: str, name: str = "", namespace: str | None = "default", api_version: str | None = None) -> str:
    """The URL path of an object, or without `name` of its collection. A `namespace` of None means all."""
    resource = _RESOURCES[kind]
    version = api_version or resource.api_version
    parts = ["/api" if version == "v1" else "/apis", version]
    if resource.namespaced and namespace:
        parts += ["namespaces", namespace]
    return "/".join(filter(None, [*parts, resource.plural, name]))


class ApiError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body[:1000]}")
        self.status = status
        self.body = body


class Client:
    """Safe to share between threads. In methods that take them, `name` may end in a subresource: "p/status"."""

    def __init__(self, port: int, ca_file: Path, token: str) -> None:
        self.port = port
        self.ca_file = ca_file
        self.token = token
        self._idle: list[http.client.HTTPSConnection] = []
        self._lock = threading.Lock()

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Json:
        """The decoded answer. Raises ApiError unless the status is 2xx."""
        if versions.is_translated(path):
            served = self.request(method, versions.path_to_server(path), versions.to_server(body), content_type)
            return dict(versions.from_server(served))
        connection = self._idle_connection() or self._connect()
        try:
            payload = None if body is None else json.dumps(body)
            connection.request(method, path, payload, self._headers({"Content-Type": content_type}))
            response = connection.getresponse()
            text = response.read().decode()
        except BaseException:
            connection.close()
            raise
        with self._lock:
            self._idle.append(connection)
        if response.status >= 300:
            raise ApiError(response.status, text)
        answer: Json = json.loads(text) if text.startswith("{") else {"text": text}
        return answer

    def create(self, *objects: Json) -> list[Json]:
        """Returns the objects as stored. A few are created in order; hundreds, in parallel."""

        def post(each: Json) -> Json:
            namespace = each["metadata"].get("namespace", "default")
            return self.request("POST", path_of(each["kind"], "", namespace, each["apiVersion"]), each)

        if len(objects) < 100:
            return [post(each) for each in objects]
        with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
            return list(pool.map(post, objects))

    def get(self, kind: str, name: str, namespace: str = "default") -> Json:
        return self.request("GET", path_of(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str = "default") -> Json | None:
        """As `get`, but None for an object that does not exist."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, kind: str, namespace: str | None = None, **query: str) -> list[Json]:
        """The objects of all namespaces, or of one. `query` is, say, fieldSelector="reason=Scheduled"."""
        return list(self.request("GET", f"{path_of(kind, '', namespace)}?{urlencode(query)}")["items"])

    def patch(self, kind: str, name: str, changes: Json, namespace: str = "default") -> Json:
        """A JSON merge patch."""
        return self.request("PATCH", path_of(kind, name, namespace), changes, "application/merge-patch+json")

    def delete(self, kind: str, name: str, namespace: str = "default", grace_seconds: int | None = 0) -> None:
        """With `grace_seconds` None, a pod gets its own grace period."""
        self.request("DELETE", path_of(kind, name, namespace), {"gracePeriodSeconds": grace_seconds})

    def watch(
        self, path: str, timeout: float = 60, metadata_only: bool = False, **query: str
    ) -> Generator[Json, None, None]:
        """Opens a watch now, and yields its events. Raises TimeoutError after `timeout` seconds of silence."""
        path = versions.path_to_server(path) if versions.is_translated(path) else path
        connection = self._connect(timeout)
        accept = "application/json" + (";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" if metadata_only else "")
        connection.request("GET", f"{path}?{urlencode({'watch': 1, **query})}", None, self._headers({"Accept": accept}))
        response = connection.getresponse()
        if response.status >= 300:
            raise ApiError(response.status, response.read().decode())

        def events() -> Generator[Json, None, None]:
            with closing(connection):
                yield from map(json.loads, response)

        return events()

    def disconnect(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _headers(self, more: dict[str, str]) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}", **more}

    def _connect(self, timeout: float = 60) -> http.client.HTTPSConnection:
        tls = ssl.create_default_context(cafile=self.ca_file)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=timeout)

    def _idle_connection(self) -> http.client.HTTPSConnection | None:
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                # An idle socket is readable only if the server has closed it.
                if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                    return connection
                connection.close()
        return None
