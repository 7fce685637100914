"""JobSets and LeaderWorkerSets, and what their controllers make. The CRDs are the real ones under BERTH_TEST_DATA, or
else look-alikes."""

import copy
import os
from pathlib import Path
from typing import Any

from . import objects as o
from .client import ApiError, Json
from .cluster import Cluster
from .waiting import eventually

JOBSET = "jobset.x-k8s.io/v1alpha2"
LWS = "leaderworkerset.x-k8s.io/v1"
_REAL_CRDS = Path(os.environ.get("BERTH_TEST_DATA", "/nonexistent")) / "crds"


def install_crd(cluster: Cluster, api_version: str, kind: str, scope: str = "Namespaced") -> None:
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    if real := list(_REAL_CRDS.glob(f"*/{group}_{plural}.yaml")):
        cluster.kubectl("create", "--validate=false", "-f", real[0])
    else:
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]}
        cluster.create(
            o.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
        )

    def is_served() -> bool:
        try:
            cluster.request("GET", f"/apis/{api_version}/{plural}")
            return kind in {each["kind"] for each in cluster.request("GET", f"/apis/{api_version}")["resources"]}
        except ApiError:
            return False

    eventually(is_served)


def template(**pod: Any) -> Json:
    return {"spec": o.pod("unused", **pod)["spec"]}


def replicated_job(name: str, replicas: int = 1, pods: int = 1, after: Json | None = None, **pod: Any) -> Json:
    job = {"spec": {"parallelism": pods, "completions": pods, "template": template(restartPolicy="Never", **pod)}}
    depends = {"dependsOn": [{"name": key, "status": value} for key, value in after.items()]} if after else {}
    return {"name": name, "replicas": replicas, "template": job, **depends}


def jobset(name: str, *jobs: Json, annotations: Json | None = None, **spec: Any) -> Json:
    return o.manifest(JOBSET, "JobSet", name, {"annotations": annotations or {}}, spec={"replicatedJobs": jobs, **spec})


def jobset_pod(owner: Json, part: str, index: int = 0, number: int = 0, attempt: int = 0) -> Json:
    (job,) = (each for each in owner["spec"]["replicatedJobs"] if each["name"] == part)
    source = copy.deepcopy(job["template"]["spec"]["template"])
    name = owner["metadata"]["name"]
    own = {"jobset-name": name, "replicatedjob-name": part, "job-index": index, "restart-attempt": attempt}
    labels = {f"jobset.sigs.k8s.io/{key}": str(value) for key, value in own.items()}
    full_name = f"{name}-{part}-{index}-{number}" + "r" * attempt
    return o.manifest("v1", "Pod", full_name, source.get("metadata", {}) | {"labels": labels}, spec=source["spec"])


def leader_worker_set(
    name: str, replicas: int, size: int, annotations: Json | None = None, policy: str = "LeaderCreated", **pod: Any
) -> Json:
    spec = {
        "replicas": replicas,
        "startupPolicy": policy,
        "leaderWorkerTemplate": {"size": size, "workerTemplate": template(**pod)},
    }
    return o.manifest(LWS, "LeaderWorkerSet", name, {"annotations": annotations or {}}, spec=spec)


def group_pod(owner: Json, group: int, worker: int, revision: str = "r1") -> Json:
    name, source = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]
    own = {"name": name, "group-index": group, "worker-index": worker, "template-revision-hash": revision}
    inherited = {key: value for key, value in owner["metadata"]["annotations"].items() if "exclusive" in key}
    metadata = {
        "labels": {f"leaderworkerset.sigs.k8s.io/{key}": str(value) for key, value in own.items()},
        "annotations": {"leaderworkerset.sigs.k8s.io/size": str(source["size"]), **inherited},
    }
    full_name = f"{name}-{group}" + (f"-{worker}" if worker else "")
    return o.manifest("v1", "Pod", full_name, metadata, spec=copy.deepcopy(source["workerTemplate"]["spec"]))
