"""Looking up a job on the dashboard, in Chromium, at the widths of a desktop and of a phone."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from harness import Scheduler, eventually, run_berth
from harness import objects as o
from harness.browser import DESKTOP, PHONE
from observations import wait_until_deciding

LONG = "finetune-the-large-language-model-on-the-spring-corpus-"
POOL = "gke-production-{}-accelerated-pool.europe-west4.internal"
NODES = [POOL.format(letter) for letter in "ab"]
VICTIMS = 40
NOW = datetime.now(UTC)


def url_of(process):
    return eventually(lambda: process.require_running() or re.search(r"dashboard on (\S+)", process.log()))[1]


def words(browser, selector):
    return " ".join(browser.text(selector).split())


def names(browser, table):
    return browser.evaluate(f"[...document.querySelectorAll('#{table} .name a')].map((each) => each.textContent)")


def focus(browser):
    return browser.evaluate("document.activeElement.id || document.activeElement.textContent")


def click_link(browser, part, text):
    found = f"[...document.querySelectorAll('#{part} a')].find((each) => each.textContent === {json.dumps(text)})"
    browser.evaluate(f"{found}.classList.add('target')")
    browser.click(f"#{part} .target", 4, 4)


def owned_by(job, pod):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": f"{job}-uid", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def reservation(name, begins, selector, **spec):
    start, end = (f"{NOW + timedelta(hours=hours):%FT%TZ}" for hours in (begins, begins + 4))
    spec |= {"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": selector}}, "start": start, "end": end}
    return o.manifest("berth.dev/v1alpha1", "Reservation", name, spec=spec)


def past_usage():
    """Three whole weeks, in which 8 GPUs were the share and 4, 8 and 10 were used."""
    monday = NOW.date() - timedelta(days=NOW.weekday() + 21)
    days = [
        {
            "date": str(monday + timedelta(days=day)),
            "usage": [{"queue": "hosts", "user": "ann", "model": "h100", "gpuMicroseconds": gpus * 86400 * 10**6}],
            "fairMilliGpus": {"hosts": 8000},
        }
        for day, gpus in enumerate([4] * 7 + [8] * 7 + [10] * 7)
    ]
    spec = {"version": 1, "namespace": "past", "number": 1, "until": f"{days[-1]['date']}T23:59:59Z", "days": days}
    return o.manifest("berth.dev/v1alpha1", "UsageRecord", "past.1", {"namespace": "kube-system"}, spec=spec)


def fill(cluster):
    def tainted(name, key):
        return o.node(name, gpus=4, taints=[{"key": key, "value": "true", "effect": "NoSchedule"}])

    def share(name, memory, queue):
        wanted = o.request(capacity={"requests": {"memory": memory}})
        return o.claim(name, wanted), o.pod(name, claim=name, queue=queue)

    def on(node):
        return {"nodeSelector": {"kubernetes.io/hostname": node}}

    cluster.create(
        o.device_class(),
        *(o.node(name, gpus=8) for name in NODES),
        o.node("shared"),
        o.resource_slice("shared", [o.gpu(0, allowMultipleAllocations=True)]),
        o.node("wide", gpus=VICTIMS),
        o.node("serviced", gpus=2),
        tainted("repair", "example.com/repair"),
        tainted("usual", o.PLUGIN_GPU),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.queue("hosts", deserved={o.PLUGIN_GPU: "60"}),
        reservation("firmware", -1, "serviced"),
        reservation("deadline", 72, "wide", queues=["hosts"]),
        past_usage(),
    )
    cluster.create(
        *share("small", "20Gi", "guests"),
        *share("large", "40Gi", "hosts"),
        *o.gang("pretrain", 2, queue="hosts", gpus=3, **on(NODES[0])),
        *(owned_by("render", o.pod(name, gpus=1, **on(NODES[1]))) for name in ("frame-x7", "frame-k2")),
        *(o.pod(LONG + seed, gpus=1, queue="hosts", **on(NODES[1])) for seed in ("one", "two")),
        *(o.pod(f"sweep-{i}", gpus=1, queue="guests", nodeName="wide") for i in range(VICTIMS)),
        o.pod("owner", gpus=VICTIMS, queue="hosts"),
        o.pod("gated", gpus=3, schedulingGates=[{"name": "example.com/data"}]),
    )


class TestABusyCluster:
    @pytest.fixture(scope="class")
    def site(self, shared_cluster):
        cluster = shared_cluster
        try:
            fill(cluster)
            url = url_of(Scheduler(cluster).start())
            eventually(lambda: "owner" in cluster.bindings() and len(cluster.bindings()) == 9)
            cluster.create(*o.gang("late", 1, queue="hosts", gpus=8))
            eventually(lambda: cluster.scheduled_condition("late-0"))
            yield SimpleNamespace(url=url, cluster=cluster)
        finally:
            cluster.reset()

    @pytest.fixture
    def page(self, site, screen):
        screen.open(site.url)
        eventually(lambda: "default/late" in screen.text("#waits"))
        return screen

    def test_a_search_finds_a_pod_or_a_job_and_leads_to_its_gpus(self, page):
        assert words(page, "#running-count") == "7"
        for text, job in (("pretrain-1", "pretrain"), ("RENDER", "render"), ("late-0", "late"), ("x7", "render")):
            page.type("#filter", text)
            eventually(lambda: names(page, "running") + names(page, "waits"), [f"default/{job}"])
        assert words(page, "#map-count") == "1 of 7"
        click_link(page, "running", "default/render")
        eventually(lambda: "Holds 2 GPUs on 1 node" in words(page, "#job-facts"))
        assert re.search(rf"frame-k2 .*{NODES[1]} 1 .*frame-x7", words(page, "#pods"))
        assert page.overflowing() == []

    def test_a_waiting_job_shows_what_why_prints(self, site, page):
        click_link(page, "waits", "default/late")
        eventually(lambda: "as of" in page.text("#job-why"))
        printed = run_berth("why", "job/late", f"--kubeconfig={site.cluster.kubeconfig}").stdout
        assert "fits with" in printed

        def timeless(text):
            return re.sub(r"\b\d+[smh]\b", "", " ".join(text.split()))

        assert timeless(printed) in timeless(page.text("#job-why"))
        assert page.overflowing() == []

    def test_each_view_has_an_address(self, page):
        def reopened():
            page.open(page.evaluate("location.href"))
            eventually(lambda: page.text("main"))

        page.type("#filter", "large")
        eventually(lambda: names(page, "waits"), [])
        click_link(page, "running", "shared")
        eventually(lambda: page.text("#node"))
        reopened()
        assert (page.evaluate("byId('filter').value"), page.text("#node h3").split()[0]) == ("large", "shared")
        click_link(page, "node", "default/small")
        eventually(lambda: page.text("#job-facts"))
        reopened()
        assert "gpu-0" in page.text("#pods")
        for address, text in (("pod=default/frame-k2", "default/render Job"), ("job=a/b", "has no pod or group")):
            page.evaluate(f"location.hash = '{address}'")
            eventually(lambda text=text: text in words(page, "#job-facts"))

    def test_the_keyboard_opens_a_node_and_keeps_its_place(self, page):
        page.evaluate("byId('map-show').focus()")
        page.press("Tab", "ArrowRight")
        assert page.text("#map-cursor").startswith(NODES[1])
        page.press("Enter")
        eventually(lambda: focus(page), "node")
        assert NODES[1] in page.text("#node h3")
        assert page.evaluate("byId('node').offsetWidth") > 300
        assert page.overflowing() == []
        page.press("Escape")
        eventually(lambda: (focus(page), page.text("#node")), ("map", ""))

        # Its row is drawn anew, since its age changes.
        page.evaluate("(window.before = document.querySelector('#waits a')).focus()")
        held = focus(page)
        page.evaluate("current.state.at += 1e6, draw(), refresh()")
        assert (page.evaluate("before.isConnected"), focus(page)) == (False, held)

    def test_reasons_and_long_names_are_whole(self, page):
        assert page.overflowing() == []
        assert {f"default/{LONG}one", f"default/{LONG}two"} <= set(page.text("#running").split())
        labels = page.evaluate("""(() => {
            const [pen, labels] = [byId("map").getContext("2d"), []];
            pen.fillText = (text) => labels.push(text);
            return draw(), labels;
        })()""")
        assert len(set(labels)) == len(labels) == 7
        assert [label.strip("…") for label in labels[:2]] == ["a", "b"]

    def test_gpus_are_counted_to_those_who_have_them(self, page):
        tile = page.evaluate("describeTile(current.state.nodes.find((node) => node.name === 'shared'))")
        assert re.findall(r"([\d.]+) . default/(\w+)", tile) == [("0.5", "large"), ("0.25", "small")]
        # Those of `repair` and `serviced` are not free. Those of `usual` are, since GPU pods tolerate its taint.
        assert re.search(r"allocated 50.75 .* free 10.25 .* unavailable 6 ", words(page, "#figures"))
        assert re.search(r"default/gated .*? 3 GPUs ", words(page, "#waits"))

    def test_the_queue_default_is_not_the_namespace(self, page):
        click_link(page, "queues", "default")
        eventually(lambda: names(page, "running") + names(page, "waits"), ["default/render", "default/gated"])
        assert words(page, "#map-count") == "1 of 7"

    def test_every_victim_can_be_found(self, page):
        click_link(page, "evictions", f"Show all {VICTIMS}")
        victims = eventually(lambda: "fewer" in (text := page.text("#evictions")) and re.findall(r"\S+sweep-\d+", text))
        assert len(set(victims)) == VICTIMS
        click_link(page, "evictions", "Show fewer")
        eventually(lambda: victims[-1] not in page.text("#evictions").split())
        page.type("#filter", victims[-1])
        eventually(lambda: victims[-1] in page.text("#evictions").split())

    def test_a_queue_has_one_colour_whatever_is_drawn_first(self, site, page):
        def colours(address):
            page.open(f"{site.url}/#{address}")
            eventually(lambda: page.text("main"))
            return page.evaluate("['guests', 'hosts', 'default'].map(colourOf)")

        assert colours("pod=default/small") == colours("q=pretrain") == colours("")
        assert len(set(colours(""))) == 3

    def test_it_shows_usage_by_week_and_booked_time(self, page):
        assert "hosts 672 50% of share 1,344 100% of share 1,680 125% of share" in words(page, "#weeks")
        booked = words(page, "#bookings")
        assert re.search(r"firmware maintenance under way .* serviced deadline hosts in 2d .* wide", booked)


def test_a_dead_scheduler_is_shown_while_text_is_selected(cluster, scheduler, screen):
    cluster.create(o.node("n", gpus=1), o.pod("p", gpus=2))
    process = scheduler.start()
    screen.open(url_of(process))
    eventually(lambda: screen.evaluate("window.refresh?.()") or "default/p" in screen.text("#waits"))
    screen.evaluate("getSelection().selectAllChildren(document.querySelector('#waits td.prose'))")
    selected = screen.evaluate("String(getSelection())")
    screen.evaluate("refresh()")
    assert "while text is selected" in screen.text("#updated")
    process.signal(signal.SIGKILL)
    screen.evaluate("refreshAfter(0)")
    eventually(lambda: screen.text("#role"), "no answer")
    assert screen.evaluate("String(getSelection())") == selected != ""


def test_an_outage_of_the_api_server_is_named(cluster, scheduler, browser):
    leader = wait_until_deciding(scheduler.start(leader_elect=True))
    standby, alone = scheduler.start(leader_elect=True), wait_until_deciding(scheduler.start())
    eventually(lambda: "holds" in standby.log())
    leader.signal(signal.SIGSTOP)
    cluster.apiserver.kill()
    for process in (alone, standby):
        browser.open(url_of(process))
        eventually(lambda: browser.evaluate("window.refresh?.()") or browser.text("#role"), "no API server")
        for width in (PHONE, DESKTOP):
            browser.resize(width)
            assert "out of touch with the API server" in browser.text("#notice")
            eventually(browser.overflowing, [])
    browser.open("about:blank")
