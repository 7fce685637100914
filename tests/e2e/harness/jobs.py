"""Volcano Jobs and Commands, and a stand-in for the kubelets of their pods."""

from collections import Counter
from contextlib import suppress
from typing import Any

from . import objects as o
from .client import ApiError, Json, path_of
from .cluster import Cluster
from .waiting import eventually

BATCH = "batch.volcano.sh/v1alpha1"


def task(name: str = "w", replicas: int = 1, pod: Json | None = None, **fields: Any) -> Json:
    """`pod` has arguments for `objects.pod`."""
    arguments: Json = {"restartPolicy": "Never", **(pod or {})}
    spec = o.pod(name, **arguments)["spec"]
    del spec["schedulerName"]
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **fields}


def job(name: str, *tasks: Json, **spec: Any) -> Json:
    return o.manifest(BATCH, "Job", name, spec={"tasks": list(tasks) or [task()], **spec})


def on(event: str, action: str, **fields: Any) -> list[Json]:
    """A list of one policy."""
    return [{"event": event, "action": action, **fields}]


def command(action: str, target: Json) -> Json:
    """`target` is an object as stored."""
    reference = {key: target[key] for key in ("apiVersion", "kind")}
    reference |= {key: target["metadata"][key] for key in ("name", "uid")}
    manifest = o.manifest("bus.volcano.sh/v1alpha1", "Command", "", action=action, target=reference)
    return manifest | {"metadata": {"generateName": f"{action.lower()}-"}}


class Jobs:
    """Watches the Jobs of a cluster. Each look at them runs the pods that have been bound."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._first_version = cluster.request("GET", path_of("Pod"))["metadata"]["resourceVersion"]

    def status(self, name: str) -> Json:
        self.run_pods()
        return dict((self._cluster.find("VolcanoJob", name) or {}).get("status", {}))

    def state(self, name: str) -> tuple[str, int, int]:
        """The phase, the retries and the running pods."""
        status = self.status(name)
        return status.get("state", {}).get("phase", ""), status.get("retryCount", 0), status.get("running", 0)

    def message(self, name: str) -> str:
        return str(self.status(name).get("state", {}).get("message", ""))

    def reach(self, name: str, phase: str, retries: int = 0, running: int = 0) -> None:
        eventually(lambda: self.state(name), (phase, retries, running), timeout=60)

    def run_pods(self) -> None:
        for pod in self._cluster.items("Pod", "default", fieldSelector="status.phase=Pending,spec.nodeName!="):
            guard = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            with suppress(ApiError):
                changes = {"metadata": guard, "status": {"phase": "Running"}}
                self._cluster.patch("Pod", f"{pod['metadata']['name']}/status", changes)

    def set_container(self, pod: str, phase: str, *, exit_code: int | None = None, restarts: int = 0) -> None:
        container: Json = {"name": "main", "image": "i", "imageID": "", "ready": False, "restartCount": restarts}
        if exit_code is not None:
            container["state"] = {"terminated": {"exitCode": exit_code}}
        self._cluster.patch("Pod", f"{pod}/status", {"status": {"phase": phase, "containerStatuses": [container]}})

    def creations(self) -> Counter[str]:
        """How often each pod has been created since this began."""
        self._cluster.create(o.pod("last", schedulerName="nobody"))
        self._cluster.delete("Pod", "last")
        made: Counter[str] = Counter()
        for change in self._cluster.watch(path_of("Pod"), metadata_only=True, resourceVersion=self._first_version):
            name = change["object"]["metadata"]["name"]
            if name == "last":
                break
            if change["type"] == "ADDED":
                made[name] += 1
        return made
