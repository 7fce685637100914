"""Seeded random clusters, and pods to try against them. Few names and small amounts make the rules collide often."""

import copy
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from harness import Cluster, Json
from harness import objects as o

T = TypeVar("T")

NODES = [f"n{index}" for index in range(5)]
KINDS = [
    "Namespace",
    "Node",
    "Pod",
    "RuntimeClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "CSIStorageCapacity",
    "VolumeAttachment",
    "DeviceClass",
    "ResourceSlice",
    "ResourceClaim",
]

_HOST = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_ZONES = ["a", "b", "c"]
_APPS = ["web", "db", "cache"]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_STORAGE = "storage.k8s.io/v1"
_DISK = "disk.example.com"
_BOUND_CLAIMS = 8
_UNBOUND_CLAIMS = 10
_SELECTORS = [
    f"device.attributes['{o.DRIVER}'].model == 'H100'",
    f"device.attributes['{o.DRIVER}'].index % 2 == 0",
    f"device.attributes['{o.DRIVER}'].model in ['A100', 'L4'] || device.attributes['{o.DRIVER}'].numa == 1",
    f"device.capacity['{o.DRIVER}'].memory.compareTo(quantity('40Gi')) > 0",
]


@dataclass
class Probe:
    """A waiting pod, the claims that only it uses, and the kinds of rule that it has."""

    pod: Json
    rules: list[str]
    claims: list[Json] = field(default_factory=list)

    def falls_back_on_all(self) -> bool:
        """Whether an alternative other than the first asks for all devices."""
        return any(_wants_all(each) for request in self._requests() for each in request.get("firstAvailable", [])[1:])

    def spelled_out(self, node: str) -> list["Probe"]:
        """Copies that fit only `node`: one for each choice among the alternatives, in order of preference.

        Requests for all devices come first in a claim, so that no device picked earlier can clash with them.
        """
        choices = itertools.product(*(each.get("firstAvailable") or [each["exactly"]] for each in self._requests()))
        probes = []
        for index, choice in enumerate(choices):
            probe = self._renamed(f"-{node}-{index}")
            probe.pod["spec"]["containers"][0]["resources"].setdefault("limits", {})[_mark_of(node)] = "1"
            for request, chosen in zip(probe._requests(), choice, strict=True):
                request.pop("firstAvailable", None)
                request["exactly"] = {key: value for key, value in chosen.items() if key != "name"}
            for claim in probe.claims:
                claim["spec"]["devices"]["requests"].sort(key=lambda each: not _wants_all(each["exactly"]))
            probes.append(probe)
        return probes

    def _requests(self) -> list[Json]:
        return [request for claim in self.claims for request in claim["spec"]["devices"]["requests"]]

    def _renamed(self, suffix: str) -> "Probe":
        probe = copy.deepcopy(self)
        probe.pod["metadata"]["name"] += suffix
        # The pod lists its own claims first.
        for claim, use in zip(probe.claims, probe.pod["spec"]["resourceClaims"], strict=False):
            claim["metadata"]["name"] += suffix
            use["resourceClaimName"] += suffix
        return probe


def _wants_all(request: Json) -> bool:
    return request.get("allocationMode") == "All"


def _mark_of(node: str) -> str:
    """A resource that only this node has. Unlike a node selector, asking for it leaves topology spread as it is."""
    return f"example.com/is-{node}"


class RandomCluster:
    """Creates a state in `cluster`, then any number of probes."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster = cluster
        self._random = random.Random(seed)
        self._allocated_claims: list[str] = []
        cluster.create(
            o.namespace("ml", labels={"team": "ml"}),
            o.manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "1500m"}}),
            o.device_class(),
            *map(self._node, NODES),
        )
        self._create_storage_classes()
        self._create_volumes()
        for node in self._some(NODES, 4):
            self._create_devices(node)
        for index in range(16):
            self._create_resident(f"resident-{index}")

    def probe(self, name: str) -> Probe:
        """Not created yet."""
        makers: dict[str, Callable[[Probe], None]] = {
            "requests": self._add_requests,
            "selectors": self._add_selectors,
            "ports": self._add_ports,
            "affinity": self._add_affinity,
            "anti-affinity": self._add_anti_affinity,
            "spread": self._add_spread,
            "volumes": self._add_volumes,
            "devices": self._add_devices,
        }
        rules = self._some([*makers, "volumes", "devices"], self._pick([1, 1, 2, 2, 3]))
        probe = Probe(self._pod(name, "default" if {"volumes", "devices"} & set(rules) else None), sorted(set(rules)))
        probe.pod["spec"]["tolerations"] = self._tolerations()
        for rule in probe.rules:
            makers[rule](probe)
        return probe

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _pick(self, options: Sequence[T]) -> T:
        return self._random.choice(options)

    def _some(self, options: Sequence[T], count: int) -> list[T]:
        return self._random.sample(options, count)

    def _maybe(self, probability: float, **fields: Any) -> Json:
        """Each of the fields, with that probability."""
        return {key: value for key, value in fields.items() if self._chance(probability)}

    def _pod(self, name: str, namespace: str | None) -> Json:
        labels = {"app": self._pick(_APPS)} | self._maybe(0.7, tier=self._pick(["x", "y"]))
        namespace = namespace or self._pick(["default", "default", "default", "ml"])
        return o.pod(name, namespace=namespace, labels=labels, requests={"cpu": "500m", "memory": "1Gi"})

    # Nodes and what a pod asks of them

    def _node(self, name: str) -> Json:
        labels = self._maybe(0.85, rack=self._pick(["1", "2", "3"]), **{_ZONE: self._pick(_ZONES)})
        taints = [
            {"key": key, "value": "yes", "effect": self._pick(["NoSchedule", "NoExecute", "PreferNoSchedule"])}
            for key in ("gpu", "spot")
            if self._chance(0.2)
        ]
        resources = {"cpu": self._pick(["4", "6", "8"]), "memory": "12Gi", "pods": self._pick(["5", "110", "110"])}
        resources |= self._maybe(0.5, **{"ephemeral-storage": "10Gi"})
        resources[_mark_of(name)] = "1"
        gpus = self._pick([0, 2, 4])
        return o.node(
            name, gpus=gpus, resources=resources, labels=labels, taints=taints, unschedulable=self._chance(0.1)
        )

    def _tolerations(self) -> list[Json]:
        options: list[Json] = [
            {"operator": "Exists"},
            {"key": "gpu", "operator": "Exists"},
            {"key": "gpu", "value": "no"},
            {"key": "spot", "value": "yes", "effect": self._pick(["NoSchedule", "NoExecute"])},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"},
        ]
        return self._some(options, self._pick([0, 1, 2]))

    def _resources(self) -> Json:
        requests = self._maybe(
            0.7, cpu=self._pick(["250m", "1", "2500m", "4"]), memory=self._pick(["1Gi", "3G", "6Gi"])
        )
        limits = self._maybe(0.15, **{o.PLUGIN_GPU: self._pick(["1", "2"]), "ephemeral-storage": "6Gi"})
        return {"requests": requests, "limits": limits} if self._chance(0.8) else {"limits": requests | limits}

    def _add_requests(self, probe: Probe) -> None:
        spec = probe.pod["spec"]
        spec["containers"] = [self._container(f"main-{index}") for index in range(self._pick([1, 1, 2]))]
        spec["initContainers"] = [
            self._container(f"init-{index}") | self._maybe(0.5, restartPolicy="Always")
            for index in range(self._pick([0, 1, 2, 3]))
        ]
        spec |= self._maybe(0.3, runtimeClassName="vm")
        if self._chance(0.25):
            # The pod's own amount must cover its containers'.
            for container in spec["containers"] + spec["initContainers"]:
                for amounts in container["resources"].values():
                    amounts.pop("cpu", None)
            spec["resources"] = {self._pick(["requests", "limits"]): {"cpu": self._pick(["2", "4", "6"])}}

    def _container(self, name: str) -> Json:
        return {"name": name, "image": "example.com/app", "resources": self._resources()}

    def _node_term(self) -> Json:
        if self._chance(0.15):
            operator = self._pick(["In", "NotIn"])
            return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [self._pick(NODES)]}]}
        options = [
            {"key": _ZONE, "operator": self._pick(["In", "NotIn"]), "values": self._some(_ZONES, 2)},
            {"key": self._pick([_ZONE, "rack"]), "operator": self._pick(["Exists", "DoesNotExist"])},
            {"key": "rack", "operator": self._pick(["Gt", "Lt"]), "values": ["2"]},
        ]
        return {"matchExpressions": self._some(options, self._pick([0, 1, 1, 1, 2]))}

    def _add_selectors(self, probe: Probe) -> None:
        spec = probe.pod["spec"]
        spec |= self._maybe(0.4, nodeSelector={_ZONE: self._pick(_ZONES)})
        if "nodeSelector" not in spec or self._chance(0.3):
            terms = [self._node_term() for _ in range(self._pick([1, 2]))]
            spec.setdefault("affinity", {})["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}

    # Pods and what they ask of each other

    def _create_resident(self, name: str) -> None:
        resident = Probe(self._pod(name, None), [])
        metadata, spec = resident.pod["metadata"], resident.pod["spec"]
        for chance, add in ((0.5, self._add_ports), (0.15, self._add_anti_affinity), (0.1, self._add_affinity)):
            if self._chance(chance):
                add(resident)
        if metadata["namespace"] == "default" and self._chance(0.5):
            source = self._inline_disk() if self._chance(0.4) else self._claim_source("bound", _BOUND_CLAIMS)
            spec["volumes"] = [{"name": "data", **source}]
        spec["containers"][0]["resources"]["limits"] = self._maybe(0.2, **{o.PLUGIN_GPU: "1"})
        spec |= {"nodeName": self._pick(NODES), "schedulerName": "another"}
        self._cluster.create(resident.pod)
        if self._chance(0.15):
            self._cluster.delete("Pod", name, metadata["namespace"], grace_seconds=3600)
        elif self._chance(0.1):
            self._cluster.finish_pod(name, namespace=metadata["namespace"])

    def _add_ports(self, probe: Probe) -> None:
        number = self._pick([80, 80, 443])
        port = {"containerPort": number, "hostPort": number}
        port |= self._maybe(0.25, protocol="UDP", hostIP=self._pick(["0.0.0.0", "10.0.0.1", "10.0.0.2"]))
        spec = probe.pod["spec"]
        container = {"name": "server", "image": "example.com/app", "ports": [port], "resources": {}}
        if self._chance(0.7):
            spec["containers"].append(container)
        else:
            spec["initContainers"] = [container | self._maybe(0.6, restartPolicy="Always")]

    def _pod_selector(self, probe: Probe) -> Json:
        """The fields that an affinity term and a spread constraint share."""
        expressions = [
            {"key": "app", "operator": self._pick(["In", "NotIn"]), "values": self._some(_APPS, 2)},
            {"key": "tier", "operator": self._pick(["Exists", "DoesNotExist"])},
        ]
        own = {"matchLabels": {"app": probe.pod["metadata"]["labels"]["app"]}}
        other = {"matchLabels": {"app": self._pick(_APPS)}}
        selector = self._pick([own, own, own, other, other, {"matchExpressions": self._some(expressions, 1)}, {}, None])
        fields = {"topologyKey": self._pick([_HOST, _HOST, _ZONE, "rack"]), "labelSelector": selector}
        return fields | (self._maybe(0.25, matchLabelKeys=["tier"]) if selector in (own, other) else {})

    def _pod_terms(self, probe: Probe) -> Json:
        terms = [self._pod_selector(probe) for _ in range(self._pick([1, 1, 2]))]
        for term in terms:
            namespaces = self._pick([{}, {"matchLabels": {"team": "ml"}}])
            term |= self._maybe(0.2, namespaces=self._some(["default", "ml"], 1), namespaceSelector=namespaces)
            if "matchLabelKeys" in term and self._chance(0.4):
                term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
        return {_REQUIRED: terms}

    def _add_affinity(self, probe: Probe) -> None:
        if self._chance(0.15):
            probe.pod["metadata"]["labels"]["app"] = "first-of-its-kind"
        probe.pod["spec"].setdefault("affinity", {})["podAffinity"] = self._pod_terms(probe)

    def _add_anti_affinity(self, probe: Probe) -> None:
        probe.pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = self._pod_terms(probe)

    def _add_spread(self, probe: Probe) -> None:
        probe.pod["spec"]["topologySpreadConstraints"] = [
            self._pod_selector(probe)
            | {"topologyKey": key, "maxSkew": self._pick([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
            | self._maybe(0.3, minDomains=self._pick([2, 4]), nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor")
            for key in self._some([_HOST, _ZONE, "rack"], self._pick([1, 1, 2]))
        ]

    # Storage

    def _create_storage_classes(self) -> None:
        def storage_class(name: str, provisioner: str, **fields: Any) -> Json:
            fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
            return o.manifest(_STORAGE, "StorageClass", name, **fields)

        topologies = [{"matchLabelExpressions": [{"key": _ZONE, "values": self._some(_ZONES, 2)}]}]
        objects = [
            storage_class("local", "kubernetes.io/no-provisioner"),
            storage_class("zonal", "kubernetes.io/aws-ebs", allowedTopologies=topologies),
            storage_class("tracked", _DISK),
            storage_class("immediate", _DISK, volumeBindingMode="Immediate"),
            o.manifest(_STORAGE, "CSIDriver", _DISK, spec={"storageCapacity": True}),
        ]
        for node in self._some(NODES, 4):
            room = {"capacity": self._pick(["4Gi", "8Gi"])} | self._maybe(0.3, maximumVolumeSize="3Gi")
            room |= {"storageClassName": "tracked", "nodeTopology": {"matchLabels": {_HOST: node}}}
            objects.append(o.manifest(_STORAGE, "CSIStorageCapacity", node, **room))
        for node in self._some(NODES, 4):
            drivers = [
                {"name": driver, "nodeID": node} | self._maybe(0.8, allocatable={"count": self._pick([1, 1, 2])})
                for driver in (_DISK, "ebs.csi.aws.com")
            ]
            objects.append(o.manifest(_STORAGE, "CSINode", node, spec={"drivers": drivers}))
        for index in self._some(range(_BOUND_CLAIMS), 2):
            spec = {"attacher": _DISK, "nodeName": self._pick(NODES), "source": {"persistentVolumeName": f"pv-{index}"}}
            objects.append(o.manifest(_STORAGE, "VolumeAttachment", f"attachment-{index}", spec=spec))
        self._cluster.create(*objects)

    def _create_volumes(self) -> None:
        for index in range(_BOUND_CLAIMS):
            claim = self._volume_claim(f"bound-{index}", "immediate", volumeName=f"pv-{index}")
            claim["spec"] |= self._maybe(0.3, accessModes=["ReadWriteOncePod"])
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            volume = self._volume(
                f"pv-{index}", "immediate", claimRef={"namespace": "default", "name": f"bound-{index}"}
            )
            zone_key = self._pick([_ZONE, "failure-domain.beta.kubernetes.io/zone"])
            volume["metadata"]["labels"] = self._maybe(0.4, **{zone_key: self._pick([*_ZONES, "a__b"])})
            self._cluster.create(claim, volume)
        for index in range(7):
            self._cluster.create(self._volume(f"free-{index}", self._pick(["local", "local", "local", "zonal"])))
            if self._chance(0.85):
                self._cluster.patch("PersistentVolume", f"free-{index}/status", {"status": {"phase": "Available"}})
        for index in range(_UNBOUND_CLAIMS):
            storage_class = self._pick(["local", "zonal", "tracked"] * 3 + ["immediate", "missing"])
            claim = self._volume_claim(f"unbound-{index}", storage_class)
            claim["spec"] |= self._maybe(0.15, selector={"matchLabels": {"media": "ssd"}}, volumeMode="Block")
            selected = {"volume.kubernetes.io/selected-node": self._pick(NODES)}
            claim["metadata"]["annotations"] = self._maybe(0.15, **selected)
            self._cluster.create(claim)

    def _volume(self, name: str, storage_class: str, **more: Any) -> Json:
        key, values = self._pick([(_HOST, self._some(NODES, 2)), (_ZONE, self._some(_ZONES, 1))])
        reach = {
            "required": {
                "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]
            }
        }
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": self._pick(["2Gi", "5Gi", "8Gi"])},
            "accessModes": self._pick([["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]]),
            "csi": {"driver": _DISK, "volumeHandle": name},
        }
        spec |= self._maybe(0.6, nodeAffinity=reach) | self._maybe(0.15, volumeMode="Block") | more
        return o.manifest("v1", "PersistentVolume", name, {"labels": self._maybe(0.5, media="ssd")}, spec=spec)

    def _volume_claim(self, name: str, storage_class: str, **more: Any) -> Json:
        spec = {
            "storageClassName": storage_class,
            "accessModes": [self._pick(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"])],
            "resources": {"requests": {"storage": self._pick(["1Gi", "4Gi", "6Gi"])}},
        }
        return o.manifest("v1", "PersistentVolumeClaim", name, spec=spec | more)

    def _claim_source(self, prefix: str, count: int) -> Json:
        return {"persistentVolumeClaim": {"claimName": f"{prefix}-{self._random.randrange(count)}"}}

    def _inline_disk(self) -> Json:
        shared = {"readOnly": self._chance(0.5)}
        iscsi = {"targetPortal": "10.0.0.9:3260", "iqn": "iqn.2025-01.com.example:data", "lun": 0}
        return self._pick(
            [
                {"gcePersistentDisk": {"pdName": "data"} | shared},
                {"awsElasticBlockStore": {"volumeID": self._pick(["vol-1", "vol-2"])} | shared},
                {"iscsi": iscsi | shared},
            ]
        )

    def _add_volumes(self, probe: Probe) -> None:
        bound = [self._claim_source("bound", _BOUND_CLAIMS) for _ in range(2)]
        # One more than there are, so that some are missing.
        unbound = [self._claim_source("unbound", _UNBOUND_CLAIMS + 1) for _ in range(3)]
        sources = self._some([*bound, *unbound, self._inline_disk()], self._pick([1, 1, 2]))
        distinct = [source for index, source in enumerate(sources) if source not in sources[:index]]
        probe.pod["spec"]["volumes"] = [{"name": f"v{index}", **source} for index, source in enumerate(distinct)]

    # Devices

    def _create_devices(self, node: str) -> None:
        devices = []
        for index in range(self._pick([2, 3, 4, 6])):
            device = o.gpu(index, *self._pick([("H100", "80Gi"), ("H100", "80Gi"), ("A100", "40Gi"), ("L4", "24Gi")]))
            device["attributes"]["numa"] = {"int": self._pick([0, 1])}
            device["attributes"] |= self._maybe(0.8, link={"string": self._pick(["left", "right"])})
            taint = {"key": "worn", "effect": self._pick(["NoSchedule", "NoExecute"])}
            devices.append(device | self._maybe(0.15, taints=[taint]))
        self._cluster.create(o.resource_slice(node, devices))
        if self._chance(0.6):
            self._allocate(node, self._pick(devices)["name"])

    def _allocate(self, node: str, device: str) -> None:
        name = f"holder-{node}"
        holder = o.pod(name, claim=name, requests={"cpu": "100m"}, nodeName=node, schedulerName="another")
        _, stored = self._cluster.create(o.claim(name), holder)
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        status = {
            "allocation": {
                "devices": {"results": [{"request": "gpu", "driver": o.DRIVER, "pool": node, "device": device}]},
                "nodeSelector": {"nodeSelectorTerms": [on_node]},
            },
            "reservedFor": [{"resource": "pods", "name": name, "uid": stored["metadata"]["uid"]}],
        }
        self._cluster.patch("ResourceClaim", f"{name}/status", {"status": status})
        self._allocated_claims.append(name)

    def _device_request(self, name: str) -> Json:
        def exactly() -> Json:
            more = self._maybe(0.15, allocationMode="All") | self._maybe(
                0.4, tolerations=[{"key": "worn", "operator": "Exists"}]
            )
            selector = self._pick([None, None, *_SELECTORS])
            return dict(o.request(self._pick([1, 1, 2, 3]), selector, **more)["exactly"])

        if self._chance(0.25):
            return {"name": name, "firstAvailable": [{"name": f"choice-{index}"} | exactly() for index in range(2)]}
        return {"name": name, "exactly": exactly()}

    def _add_devices(self, probe: Probe) -> None:
        names = [f"{probe.pod['metadata']['name']}-{index}" for index in range(self._pick([1, 1, 1, 2]))]
        for name in names:
            requests = [self._device_request(f"request-{index}") for index in range(self._pick([1, 1, 2]))]
            attribute = f"{o.DRIVER}/{self._pick(['numa', 'link', 'model'])}"
            constraints = [{"matchAttribute": attribute}] if self._chance(0.35) else []
            probe.claims.append(o.claim(name, *requests, constraints=constraints))
        if self._allocated_claims and self._chance(0.15):
            names.append(self._pick(self._allocated_claims))
        probe.pod["spec"]["resourceClaims"] = [{"name": name, "resourceClaimName": name} for name in names]
