"""Three real kubelets. ./dev test frameworks runs these tests, under scripts/isolate.sh."""

import pytest

from harness import Cluster, Scheduler
from harness.frameworks import PREFIX, image
from harness.node import is_isolated
from harness.nodes import Nodes, cluster_options


@pytest.fixture(scope="session")
def nodes():
    """Their control plane is `nodes.cluster`, where berth runs."""
    if not is_isolated():
        pytest.skip("needs the isolation of ./dev test frameworks")
    with Cluster(cluster_options()) as cluster:
        started = Nodes(cluster, 3, [image()], PREFIX / "bin/coredns")
        # Ray learns its own address from the route to this one.
        started.stand_in_for("8.8.8.8")
        Scheduler(cluster).start(config={"cleanup": {"pollEvery": "1s", "notice": "2s"}})
        yield started
        started.stop()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when == "call" and (nodes := item.funcargs.get("nodes")):
        cluster = nodes.cluster
        report.sections += [(process.log_path.name, process.log_tail(10)) for process in cluster.spawned]
        report.sections.append(("objects", cluster.kubectl("get", "vcjob,pods,events", "-o", "wide")))
        for pod in cluster.kubectl("get", "pods", "-o", "name").split():
            try:
                report.sections.append((pod, cluster.kubectl("logs", "--tail=40", pod)))
            except AssertionError as error:
                report.sections.append((pod, str(error)))
