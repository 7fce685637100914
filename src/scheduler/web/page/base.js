// What the other scripts share. Text from the cluster reaches the page only through `element` and canvases, as text.

const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

// Replaces what an element holds. The link that had the focus keeps it, if it is still there.
function fill(id, ...children) {
  const [holder, focused] = [byId(id), document.activeElement];
  const fresh = element("div", "", ...children);
  const [olds, news] = [[...holder.childNodes], [...fresh.childNodes]];
  if (olds.length === news.length && olds.every((old, i) => old.isEqualNode(news[i]))) return;
  const hadFocus = holder !== focused && holder.contains(focused);
  holder.replaceChildren(...news);
  if (!hadFocus) return;
  const successor = [...holder.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused.dataset.key);
  if (!successor) holder.tabIndex = -1;
  (successor ?? holder).focus({ preventScroll: true });
}

// No reds: they mean ill health.
const PALETTE = ["#3b7ddd", "#f0a030", "#22a884", "#9467d8", "#36b8d8", "#d873b8", "#8db33a", "#a5794f", "#5560c0"];
const colours = new Map();

const hashOf = (text) => [...text].reduce((hash, each) => Math.imul(hash ^ each.codePointAt(0), 16777619) >>> 0, 7);

// From the queues' names alone, so that every viewer sees the same. Each takes the first free colour from its own on.
function assignColours(queues) {
  const parents = new Set(queues.map((queue) => queue.parent));
  const free = [...PALETTE];
  colours.clear();
  for (const name of queues.map((queue) => queue.name).sort()) {
    if (parents.has(name) || colours.size === PALETTE.length) continue;
    let i = hashOf(name) % free.length;
    while (!free[i]) i = (i + 1) % free.length;
    colours.set(name, free[i]);
    free[i] = null;
  }
}

const colourOf = (queue) =>
  queue ? (colours.get(queue) ?? `hsl(${30 + (hashOf(queue) % 290)} 50% 56%)`) : themed("other");

const swatch = (colour, text) => element("span", "", styled(element("span", "swatch"), { background: colour }), text);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const number = (value) => NUMBERS.format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const isBytes = (resource) => /memory|storage|hugepages/.test(resource);
const isDevice = (resource) => resource.includes("/") && !isBytes(resource);

function amount(resource, value) {
  if (!isBytes(resource) || value < 1024) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 6);
  return `${number(Math.round((value / 1024 ** power) * 10) / 10)} ${"KMGTPE"[power - 1]}i`;
}

function age(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
const DAYS = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
const MOMENTS = new Intl.DateTimeFormat("en-GB", {
  weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", timeZoneName: "short",
});
const faint = (...children) => element("span", "faint", ...children);
const deviceName = (id) => id.slice(id.lastIndexOf("/") + 1);

// A cleared drawing context of that size in CSS pixels.
function surface(canvas, width, height) {
  const scale = Math.min(window.devicePixelRatio, 2);
  styled(canvas, { width: `${width}px`, height: `${height}px` });
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = "11px system-ui, sans-serif";
  return pen;
}

// Shows, beside the pointer, whatever `describe` says of a point of the canvas.
function addTip(canvas, describe) {
  const tip = byId("tip");
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.onmousemove = (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    styled(tip, {
      left: `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`,
      top: `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`,
    });
  };
}
