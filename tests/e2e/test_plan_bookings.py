"""berth plan --live, on Reservations that the cluster has."""

import json

from harness import objects as o
from test_big_jobs import after, reservation
from test_why import berth


def test_a_changed_reservation_keeps_its_node(cluster):
    cluster.create(o.node("n0", gpus=1), o.node("n1", gpus=1), o.pod("low", gpus=1, nodeName="n0"))
    cluster.create(reservation("one", after(3600), after(7200), nodes=1))
    begun = json.dumps(reservation("one", after(-60), after(7200), nodes=1))

    def evicted():
        planned = json.loads(berth(cluster, "plan", "--live", "-f", "-", "-o", "json", stdin=begun))
        return [each["pod"] for each in planned["evict"]]

    assert evicted() == []
    cluster.patch("Reservation", "one/status", {"status": {"phase": "Pending", "nodes": ["n0"]}})
    assert evicted() == ["default/low"]
