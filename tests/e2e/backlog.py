"""More gangs than a cluster has room for, so that a test can break in while berth writes, and what must hold after."""

from collections import Counter
from contextlib import closing

from harness import Cluster, Json, Process, Scheduler, eventually, path_of
from harness import objects as o
from observations import FINALIZER, gang_with_claims, users

GANG_SIZE = 5
# Room for 19 of 21 gangs, and one GPU over.
PODS_THAT_FIT = 19 * GANG_SIZE


def create(cluster: Cluster) -> None:
    nodes = [each for index in range(12) for each in o.gpu_node(f"n{index}")]
    gangs = [each for index in range(21) for each in gang_with_claims(f"g{index}", GANG_SIZE)]
    cluster.create(o.device_class(), *nodes, *gangs)


def catch_writing(cluster: Cluster, scheduler: Scheduler, leader_elect: bool = False) -> Process:
    """Starts a scheduler, and returns it at its first write to a claim."""
    path = path_of("ResourceClaim")
    version = cluster.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
    with closing(cluster.watch(path, resourceVersion=version)) as changes:
        process = scheduler.start(leader_elect=leader_elect)
        next(changes)
    return process


def announced(cluster: Cluster) -> list[str]:
    """The pod of each Scheduled event. One that an earlier test's scheduler sent as it was killed does not count."""
    uids = {pod["metadata"]["uid"] for pod in cluster.items("Pod")}
    about = [each["involvedObject"] for each in cluster.items("Event", fieldSelector="reason=Scheduled")]
    return sorted(each["name"] for each in about if each["uid"] in uids)


def _held_claims(cluster: Cluster) -> dict[str, Json]:
    return {each["metadata"]["name"]: each for each in cluster.items("ResourceClaim") if o.allocated_devices(each)}


def assert_only_whole_gangs_hold_devices(cluster: Cluster) -> None:
    eventually(lambda: _held_claims(cluster).keys() == cluster.bindings().keys())
    bindings, claims = cluster.bindings(), _held_claims(cluster)
    assert set(Counter(name.split("-")[0] for name in bindings).values()) == {GANG_SIZE}
    assert len({device for claim in claims.values() for device in o.allocated_devices(claim)}) == len(claims)
    for name, claim in claims.items():
        assert o.allocated_devices(claim)[0].startswith(f"{bindings[name]}/")
        assert (users(claim), claim["metadata"]["finalizers"]) == ([name], [FINALIZER])


def assert_all_that_fits_runs(cluster: Cluster) -> None:
    eventually(lambda: len(cluster.bindings()), PODS_THAT_FIT, timeout=120)
    assert_only_whole_gangs_hold_devices(cluster)
