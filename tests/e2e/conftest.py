"""Fixtures for tests on a real control plane.

    from harness import eventually, objects as o

    def test_a_pod_is_bound(cluster, scheduler):
        cluster.create(o.node("n1", gpus=8), o.pod("p", gpus=1))
        scheduler.start()
        eventually(cluster.bindings, {"p": "n1"})

A test that fails shows the logs of what it started.
"""

from contextlib import ExitStack

import pytest

from harness import Cluster, Options, Scheduler
from harness.browser import DESKTOP, PHONE, Browser

_CLUSTERS = pytest.StashKey[list[Cluster]]()


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster() as started:
        yield started


@pytest.fixture
def cluster(request, shared_cluster):
    """The control plane that tests share: berth's CRDs, every DRA feature, and no objects or controllers."""
    request.node.stash.setdefault(_CLUSTERS, []).append(shared_cluster)
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def scheduler(cluster):
    """`scheduler.start()` runs berth in `cluster`. For another cluster, use `Scheduler(other).start()`."""
    return Scheduler(cluster)


@pytest.fixture
def new_cluster(request):
    """Starts a control plane for this test alone, from the fields of Options. Each costs several seconds."""
    with ExitStack() as stack:

        def start(**options):
            started = stack.enter_context(Cluster(Options(**options)))
            request.node.stash.setdefault(_CLUSTERS, []).append(started)
            return started

        yield start


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium"), "--allow-insecure-localhost") as started:
        yield started


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def screen(request, browser):
    """The browser, at each width."""
    browser.resize(request.param)
    yield browser
    assert browser.errors == []
    browser.open("about:blank")
    browser.resize(DESKTOP)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when == "call":
        for each in item.stash.get(_CLUSTERS, []):
            report.sections += [(process.log_path.name, process.log_tail()) for process in each.spawned]
