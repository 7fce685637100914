"""Fixtures for tests with a real kubelet and containerd. ./dev test node runs them, under scripts/isolate.sh."""

import pytest

from harness import Cluster, Scheduler
from harness.node import Node, cluster_options, is_isolated


@pytest.fixture(scope="session")
def node():
    """The one node, with its control plane as `node.cluster` and berth running. A test removes the pods it makes."""
    if not is_isolated():
        pytest.skip("needs the isolation of ./dev test node")
    with Cluster(cluster_options()) as cluster:
        cluster.start_controller_manager()
        Scheduler(cluster).start()
        with Node(cluster) as started:
            yield started


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (node := item.funcargs.get("node")):
        shown = [node.containerd, node.kubelet, *node.cluster.spawned]
        report.sections += [(process.log_path.name, process.log_tail(30)) for process in shown]
