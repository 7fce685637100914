// Fetches the state, and has the other scripts draw it. This one comes last.

const REFRESH_MS = 5000;
const PATIENCE_MS = 10000;
const TYPING_MS = 200;
const WHY_POLL_MS = 500;
const TRIES_FOR_LEADER = 12;
// `hash` is the address for which `state` and `node` were fetched, and `shown` the views that were last drawn.
const current = { state: null, node: null, hash: null, shown: { job: "", node: "" }, timer: 0, round: 0 };
// `subject` is the job and its reason when `berth why` was last asked.
const why = { subject: "", answer: null, asking: false, round: 0 };

function notify(text) {
  fill("notice", text);
  byId("notice").hidden = !text;
}

function showRole(text, kind) {
  Object.assign(byId("role"), { textContent: text, className: `badge ${kind}` });
}

async function fetchData(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let answer;
  // A Service hands each request to any replica, and only the leader knows the cluster.
  for (let tries = token ? TRIES_FOR_LEADER : 1; tries > 0; --tries) {
    answer = await fetch(`data/${path}`, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!answer.headers.has("Berth-Standby")) break;
  }
  if (!answer.ok) throw Object.assign(new Error(await answer.text()), { status: answer.status });
  return answer.json();
}

// Devices first, and of those the most used.
function offerResources({ capacity, queues: [root] }) {
  const names = Object.keys({ ...capacity, ...root.used }).filter((name) => capacity[name] > 0 || root.used[name] > 0);
  const rank = (name) => (isDevice(name) ? 2 + (root.used[name] ?? 0) : Number(name === "cpu"));
  const select = byId("resource");
  if (names.sort().join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  select.value = names.includes(chosen("resource")) ? chosen("resource") : names.sort((a, b) => rank(b) - rank(a))[0];
}

// Null if none is chosen, or it has gone.
const fetchNode = async (name) => (name ? fetchData(`node?${new URLSearchParams({ name })}`).catch(() => null) : null);
const jobQuery = () => ({ job: chosen("job"), pod: chosen("pod") });

function stateQuery() {
  const job = chosen("job") || chosen("pod");
  const search = job ? { q: job } : { q: chosen("q"), queue: chosen("queue") };
  return new URLSearchParams({ ...search, ...jobQuery(), eviction: chosen("eviction") });
}

// The command reads the whole cluster, so it is run only for another job or reason, or on request.
async function askWhy(again) {
  const job = current.state?.job;
  const subject = job?.state === "Waiting" ? `${job.kind} ${job.name} ${job.reason}` : "";
  if (subject === why.subject && !again) return;
  const round = ++why.round;
  Object.assign(why, { subject, answer: again ? why.answer : null, asking: Boolean(subject) });
  if (!subject) return;
  if (again) draw();
  const path = `why?${new URLSearchParams(jobQuery())}`;
  const failure = (error) => ({ at: Date.now(), text: error.message, failed: true });
  let answer;
  while ((answer = await fetchData(path).catch(failure)).pending && round === why.round) {
    await new Promise((done) => setTimeout(done, WHY_POLL_MS));
  }
  if (round !== why.round) return;
  Object.assign(why, { answer, asking: false });
  draw();
}

// A hidden tab costs the scheduler nothing.
function refreshAfter(milliseconds) {
  clearTimeout(current.timer);
  current.timer = setTimeout(() => (document.hidden ? refreshAfter(REFRESH_MS) : refresh()), milliseconds);
}

function drawOverview(state) {
  offerResources(state);
  // A queue that is chosen, or that matches, brings those below it.
  const below = (isTop) => {
    const names = new Set();
    for (const { name, parent } of state.queues) if (isTop(name) || names.has(parent)) names.add(name);
    return names;
  };
  const top = chosen("queue");
  const queues = below(top ? (name) => name === top : matches);
  for (const job of [...state.waits.rows, ...state.running.rows]) queues.add(job.queue);
  const choices = { resource: byId("resource").value, queues };
  drawNode(current.node, state);
  const parts = [drawFigures, drawWaits, drawRunning, drawQueues, drawChart, drawMap, drawWeeks, drawBookings];
  for (const part of [...parts, drawEvictions]) part(state, choices);
}

// A view that opens takes the focus, and one that closes gives it back.
function moveFocus() {
  const [before, job, node] = [current.shown, chosen("job") || chosen("pod"), chosen("node")];
  current.shown = { job, node };
  if (document.activeElement === byId("filter")) return;
  if (job) {
    if (job === before.job) return;
    byId("job").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (node && (node !== before.node || before.job)) {
    byId("node").focus();
  } else if (before.job) {
    [...byId("overview").querySelectorAll("a")].find((each) => each.textContent === before.job)?.focus();
  } else if (before.node && !node) {
    mapCursor = before.node;
    byId("map").focus();
  }
}

function draw() {
  const { state } = current;
  document.querySelector("main").hidden = !state?.ready;
  if (!state?.ready || current.hash !== location.hash) return;
  const job = chosen("job") || chosen("pod");
  document.title = [job || chosen("node") || chosen("queue"), "berth"].filter(Boolean).join(" · ");
  byId("job").hidden = !job;
  byId("overview").hidden = Boolean(job);
  assignColours(state.queues);
  job ? drawJob(state, why) : drawOverview(state);
  moveFocus();
}

function noticeFor({ role, ready, trouble }) {
  if (trouble) return `This replica is out of touch with the API server, so it cannot schedule. ${trouble}`;
  if (role === "standby") {
    return "This is a standby, which watches nothing. To find the leader: kubectl -n kube-system get lease berth";
  }
  if (!ready) return "This replica is listing the cluster. If that lasts, its log says what it lacks.";
  return role === "shadow" ? "This is a shadow: it shows what berth would decide, and writes nothing." : "";
}

function showFailure(error) {
  if (error.status !== 401 && error.status !== 403) {
    showRole("no answer", "bad");
    return notify(`The scheduler does not answer, so this page is out of date. ${error.message}`);
  }
  notify(sessionStorage.getItem("token") ? error.message : "");
  sessionStorage.removeItem("token");
  showRole("signed out", "warn");
  current.state = null;
  byId("sign-in").hidden = false;
}

const isCopying = () =>
  !getSelection().isCollapsed && document.querySelector("main").contains(getSelection().anchorNode);

// Text that is being copied stays as it is. The scheduler's health is shown all the same.
async function refresh() {
  clearTimeout(current.timer);
  const [round, hash] = [++current.round, location.hash];
  try {
    const [state, node] = await Promise.all([fetchData(`state?${stateQuery()}`), fetchNode(chosen("node"))]);
    if (round !== current.round) return;
    if (state.trouble) showRole("no API server", "bad");
    else showRole(state.role, state.role === "leader" && state.ready ? "good" : "warn");
    notify(noticeFor(state));
    const paused = hash === current.hash && isCopying();
    if (!paused) {
      Object.assign(current, { state: { ...state, nodes: unpackNodes(state.map) }, node, hash });
      askWhy(false);
      draw();
    }
    byId("updated").textContent = `as of ${clock(current.state.at)}${paused ? ", while text is selected" : ""}`;
  } catch (error) {
    if (round !== current.round) return;
    showFailure(error);
    document.querySelector("main").hidden = !current.state?.ready;
  }
  if (byId("sign-in").hidden) refreshAfter(REFRESH_MS);
}

function followAddress() {
  if (byId("filter").value.trim() !== chosen("q")) byId("filter").value = chosen("q");
  if (byId("sign-in").hidden) refresh();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // Anything else could not go into a header.
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  byId("token").value = "";
  byId("sign-in").hidden = true;
  refresh();
};
byId("resource").onchange = () => go({ resource: byId("resource").value });
byId("map-show").onchange = () => go({ show: byId("map-show").value });
// Typing adds nothing to the browser's history.
byId("filter").oninput = () => {
  history.replaceState(null, "", addressWith({ ...NO_JOB, q: byId("filter").value.trim() }));
  if (byId("sign-in").hidden) refreshAfter(TYPING_MS);
};
byId("node").onkeydown = (event) => {
  if (event.key === "Escape") go({ node: "" });
};
byId("map").onfocus = byId("map").onblur = () => current.state?.ready && drawMap(current.state);
window.onresize = draw;
window.onhashchange = followAddress;
document.onvisibilitychange = () => document.hidden || followAddress();
followAddress();
