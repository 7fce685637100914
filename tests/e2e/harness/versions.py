"""Lets tests that are written for Kubernetes 1.34 run on 1.32 and 1.33, where DRA is a beta API with fewer features."""

import re
import subprocess
from collections.abc import Mapping
from functools import cache
from typing import Any
from unittest import SkipTest

from .processes import program

_STABLE = "resource.k8s.io/v1"
# The minor version that first has each.
_GATES = {
    "DRAAdminAccess": 32,
    "DRADeviceTaints": 33,
    "DRAPartitionableDevices": 33,
    "DRAPrioritizedList": 33,
}
_FIELDS = {
    **dict.fromkeys(("firstAvailable", "sharedCounters", "consumesCounters", "taints", "tolerations"), 33),
    **dict.fromkeys(("perDeviceNodeSelection", "deviceSelector"), 33),
    **dict.fromkeys(("extendedResourceName", "allowMultipleAllocations", "bindingConditions", "distinctAttribute"), 34),
}


@cache
def minor() -> int:
    """34 for an API server of 1.34."""
    said = subprocess.run([program("kube-apiserver"), "--version"], check=True, text=True, capture_output=True).stdout
    return int(said.split(".")[1])


def require(since: int, what: str) -> None:
    if minor() < since:
        raise SkipTest(f"{what} needs Kubernetes 1.{since}")


def feature_gates(wanted: Mapping[str, bool]) -> dict[str, bool]:
    """Those that this version knows, and those that 1.34 has on by default."""
    if minor() >= 34:
        return dict(wanted)
    gates = {"DRAAdminAccess": True, "DRAPrioritizedList": True, **wanted}
    known = {name: on for name, on in gates.items() if not name.startswith("DRA") or _GATES.get(name, 34) <= minor()}
    return known | {"DynamicResourceAllocation": True}


def runtime_config(wanted: Mapping[str, bool]) -> dict[str, bool]:
    """The newest beta version takes the place of v1."""
    if minor() >= 34:
        return dict(wanted)
    if "resource.k8s.io/v1beta2" in wanted:
        require(33, "resource.k8s.io/v1beta2")
    others = {name: on for name, on in wanted.items() if name != _STABLE}
    # The controller manager reads v1beta1.
    return dict.fromkeys((f"{_STABLE}beta1", _served()), wanted.get(_STABLE, True)) | others


def is_translated(path: str) -> bool:
    return path.startswith(f"/apis/{_STABLE}/") and minor() < 34


def path_to_server(path: str) -> str:
    return path.replace(_STABLE, _served(), 1)


def to_server(value: Any, key: str = "") -> Any:
    """Skips the test if the object has a field that the server would drop."""
    if key in _FIELDS and value:
        require(_FIELDS[key], key)
    if isinstance(value, list):
        return [to_server(each, f"{key}[]") for each in value]
    if not isinstance(value, dict):
        return _served() if (key, value) == ("apiVersion", _STABLE) else value
    fields = {name: to_server(each, name) for name, each in value.items()}
    if minor() > 32:
        return fields
    if key == "requests[]":
        return fields.pop("exactly", {}) | fields
    if key == "devices[]" and "name" in fields:
        return {"name": fields.pop("name"), "basic": fields}
    return fields


def from_server(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [from_server(each, f"{key}[]") for each in value]
    if not isinstance(value, dict):
        return _STABLE if (key, value) == ("apiVersion", _served()) else value
    fields = {name: from_server(each, name) for name, each in value.items()}
    if key == "requests[]" and "deviceClassName" in fields:
        return {"name": fields.pop("name"), "exactly": fields}
    return fields.pop("basic", {}) | fields if key == "devices[]" else fields


def skip_if_unserved(complaint: str) -> None:
    """For what kubectl says of a manifest, which is applied as it is."""
    if re.search(rf'no matches for kind "\w+" in version "{_STABLE}"', complaint):
        require(34, f"a manifest of {_STABLE}")


def _served() -> str:
    return f"{_STABLE}beta1" if minor() == 32 else f"{_STABLE}beta2"
