// Fetches the state, and has the other scripts draw it. This one comes last.

const REFRESH_MS = 5000;
const TYPING_MS = 300;
const TRIES_FOR_LEADER = 12;
const current = { state: null, nodeName: undefined, node: null, resource: undefined, timer: 0, round: 0 };

function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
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
    answer = await fetch(`data/${path}`, { headers, signal: AbortSignal.timeout(30000) });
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
  select.value = names.includes(current.resource) ? current.resource : names.sort((a, b) => rank(b) - rank(a))[0];
}

// Null if none is chosen, or it has gone.
const fetchNode = async (name) => (name ? fetchData(`node?name=${encodeURIComponent(name)}`).catch(() => null) : null);

async function choose(nodeName) {
  current.nodeName = nodeName;
  const node = await fetchNode(nodeName);
  if (current.nodeName !== nodeName) return;
  current.node = node;
  draw();
}

const sought = () => byId("filter").value.trim().toLowerCase();

function seek(text) {
  if (byId("filter").value !== text) byId("filter").value = text;
  draw();
  // Where not every waiting gang came, those that match are asked for.
  if (current.state?.waitCount > current.state?.waits.length) refreshAfter(TYPING_MS);
}

// A hidden tab costs the scheduler nothing, and text that is being copied stays.
function refreshAfter(milliseconds) {
  clearTimeout(current.timer);
  current.timer = setTimeout(() => {
    const copying = !getSelection().isCollapsed && document.querySelector("main").contains(getSelection().anchorNode);
    document.hidden || copying ? refreshAfter(REFRESH_MS) : refresh();
  }, milliseconds);
}

function draw() {
  const { state, node } = current;
  document.querySelector("main").hidden = !state?.ready;
  if (!state?.ready) return;
  offerResources(state);
  const wanted = sought();
  const matches = (...texts) => !wanted || texts.some((text) => text.toLowerCase().includes(wanted));
  // A queue that matches brings its descendants.
  const queues = new Set();
  for (const { name, parent } of state.queues) if (matches(name) || queues.has(parent)) queues.add(name);
  const choices = { resource: byId("resource").value, matches, queues, seek, choose, nodeName: node?.name };
  drawNode(node, choices);
  for (const part of [drawFigures, drawQueues, drawChart, drawMap, drawWaits, drawEvictions]) part(state, choices);
}

function noticeFor({ role, ready }) {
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

async function refresh() {
  clearTimeout(current.timer);
  const round = ++current.round;
  try {
    const { nodeName } = current;
    const query = `state?sought=${encodeURIComponent(sought())}`;
    const [state, node] = await Promise.all([fetchData(query), fetchNode(nodeName)]);
    if (round !== current.round) return;
    current.state = { ...state, nodes: unpackNodes(state.map) };
    if (current.nodeName === nodeName) current.node = node;
    showRole(state.role, state.role === "leader" ? "good" : "warn");
    byId("updated").textContent = `as of ${clock(state.at)}`;
    notify(noticeFor(state));
  } catch (error) {
    if (round !== current.round) return;
    showFailure(error);
  }
  if (byId("sign-in").hidden) refreshAfter(REFRESH_MS);
  draw();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // Anything else could not go into a header.
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  byId("token").value = "";
  byId("sign-in").hidden = true;
  refresh();
};
byId("resource").onchange = () => {
  current.resource = byId("resource").value;
  draw();
};
byId("filter").oninput = () => seek(byId("filter").value);
byId("map-show").onchange = window.onresize = draw;
document.onvisibilitychange = () => document.hidden || !byId("sign-in").hidden || refresh();
refresh();
