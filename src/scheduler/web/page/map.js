// The map: a tile for each node and a cell for each GPU, on one canvas, so that thousands of nodes cost no elements.

const MAP = { height: 500, smallestCell: 3, largestCell: 26, labelledCell: 18, legend: 16 };

const NODE_CHOICES = {
  gpus: (node) => node.cells.length > 0,
  free: (node) => !node.closure && node.cells.some((cell) => cell.used < 1 && !cell.tainted),
  unwell: (node) => node.closure || node.cells.some((cell) => cell.tainted),
  all: () => true,
};

function unpackNodes({ names, nodes }) {
  return nodes.map(([name, closure, numbers]) => {
    const cells = [];
    for (let i = 0; i < numbers.length; i += 4) {
      const [queue, gang, used, tainted] = numbers.slice(i, i + 4);
      cells.push({ queue: names[queue], gang: names[gang], used: used / 1000, tainted });
    }
    return { name, closure, cells };
  });
}

// The largest tiles of four cells by two with which all the nodes fit.
function layOut(count, width) {
  for (let cell = MAP.largestCell; ; --cell) {
    const gap = Math.max(Math.round(cell / 2.5), 1);
    const label = cell >= MAP.labelledCell ? 16 : 0;
    const columns = Math.max(Math.floor((width + gap) / (4 * cell + gap)), 1);
    const [across, down] = [Math.floor((width + gap) / columns), 2 * cell + gap + label];
    const height = Math.ceil(count / columns) * down;
    if (height <= MAP.height || cell === MAP.smallestCell) return { cell, label, across, down, columns, height };
  }
}

function drawCell(pen, cell, x, y, width, height, theme) {
  if (cell.used < 1) {
    pen.fillStyle = theme.free;
    pen.fillRect(x, y, width, height);
  }
  if (cell.used > 0) {
    pen.fillStyle = cell.queue ? colourOf(cell.queue) : theme.other;
    pen.fillRect(x, y + height * (1 - cell.used), width, height * cell.used);
  }
  if (cell.tainted) {
    // An owner still shows around the mark, where there is room.
    const inset = cell.used > 0 && width > 8 ? width / 4 : 0;
    pen.fillStyle = theme.bad;
    pen.fillRect(x + inset, y + inset, width - 2 * inset, height - 2 * inset);
  }
}

function drawTile(pen, node, [x, top], { cell: size, label }, theme, lit) {
  const [y, width, height, gap] = [top + label, 4 * size, 2 * size, size > 12 ? 2 : size > 5 ? 1 : 0];
  const columns = Math.max(Math.ceil(Math.sqrt(2 * node.cells.length)), 4);
  const side = width / columns;
  const tall = Math.min(side, height / Math.ceil(node.cells.length / columns));
  node.cells.forEach((cell, i) => {
    pen.globalAlpha = lit(cell) ? (node.closure ? 0.5 : 1) : 0.2;
    const [left, upper] = [x + (i % columns) * side, y + Math.floor(i / columns) * tall];
    drawCell(pen, cell, left, upper, Math.max(side - gap, 1), Math.max(tall - gap, 1), theme);
  });
  pen.globalAlpha = 1;
  if (node.closure || node.cells.length === 0) {
    pen.strokeStyle = node.closure === "down" ? theme.bad : node.closure ? theme.warn : theme.other;
    pen.beginPath();
    pen.rect(x + 0.5, y + 0.5, width - gap - 1, height - gap - 1);
    if (node.closure) pen.lineTo(x + width - gap, y + height - gap);
    pen.stroke();
  }
  if (label) {
    // Names differ most at their ends.
    let text = node.name;
    for (let cut = 1; pen.measureText(text).width > width - gap; ++cut) text = `…${node.name.slice(cut)}`;
    pen.fillStyle = theme.faint;
    pen.fillText(text, x, y - 4);
  }
}

function describeTile(node) {
  const owners = new Map();
  for (const { queue, gang, used } of node.cells.filter((cell) => cell.used > 0)) {
    const owner = gang ? `${gang} (${queue || "another scheduler"})` : "a claim";
    owners.set(owner, (owners.get(owner) ?? 0) + used);
  }
  const tainted = node.cells.filter((cell) => cell.tainted).length;
  const title = [node.name, node.closure, `${node.cells.length} GPUs`, tainted && `${tainted} tainted`];
  const lines = [...owners].slice(0, 16).map(([owner, used]) => `${number(used)} × ${owner}`);
  return [title.filter(Boolean).join(", "), ...lines].join("\n");
}

function drawMapLegend(nodes, theme) {
  const queues = new Set();
  for (const node of nodes) for (const cell of node.cells) if (cell.queue) queues.add(cell.queue);
  const named = [...queues].sort().slice(0, MAP.legend);
  byId("map-legend").replaceChildren(
    ...named.map((queue) => swatch(colourOf(queue), queue)),
    queues.size > named.length ? `and ${number(queues.size - named.length)} more queues` : "",
    swatch(theme.other, "no queue"),
    swatch(theme.free, "free"),
    swatch(theme.bad, "tainted"),
    element("span", "", element("span", "swatch struck warn"), "cordoned or outside the pool"),
    element("span", "", element("span", "swatch struck bad"), "down"),
  );
}

function drawMap(state, { matches, queues, choose, nodeName }) {
  const theme = Object.fromEntries(["free", "other", "bad", "warn", "faint"].map((name) => [name, themed(name)]));
  const owned = (cell) => queues.has(cell.queue) || matches(cell.gang);
  const chosen = state.nodes.filter(NODE_CHOICES[byId("map-show").value]);
  const nodes = chosen.filter((node) => matches(node.name) || node.cells.some(owned));
  byId("map-count").textContent = `${number(nodes.length)} of ${number(state.nodes.length)}`;

  const canvas = byId("map");
  const width = byId("map-frame").clientWidth;
  const layout = layOut(nodes.length, width);
  const pen = surface(canvas, width, Math.max(layout.height, 1));
  nodes.forEach((node, i) => {
    const corner = [(i % layout.columns) * layout.across, Math.floor(i / layout.columns) * layout.down];
    drawTile(pen, node, corner, layout, theme, matches(node.name) ? () => true : owned);
    if (node.name !== nodeName) return;
    pen.strokeStyle = themed("ink");
    pen.strokeRect(corner[0] + 0.5, corner[1] + layout.label + 0.5, 4 * layout.cell - 2, 2 * layout.cell - 2);
  });
  drawMapLegend(nodes, theme);

  const nodeAt = (x, y) => {
    const column = Math.floor(x / layout.across);
    return column < layout.columns ? nodes[Math.floor(y / layout.down) * layout.columns + column] : undefined;
  };
  addTip(canvas, (x, y) => nodeAt(x, y) && describeTile(nodeAt(x, y)));
  canvas.onclick = (event) => choose(nodeAt(event.offsetX, event.offsetY)?.name);
}

function drawNode(node, { choose }) {
  byId("node").hidden = !node;
  if (!node) return;
  const short = (id) => id.slice(id.lastIndexOf("/") + 1);
  const line = (...children) => element("p", "", ...children);
  const close = Object.assign(element("button", "", "Close"), { onclick: () => choose() });
  const tenants = node.tenants.map((tenant) => {
    const holds = tenant.devices.map(short).join(", ") || `${number(tenant.accelerators / 1000)} GPUs`;
    const notes = [tenant.queue || "another scheduler", holds, tenant.terminating && "terminating"].filter(Boolean);
    return line(swatch(colourOf(tenant.queue), tenant.pod), " ", element("span", "faint", notes.join(" · ")));
  });
  const devices = node.devices.map((device) => {
    const notes = [device.product, `${number(device.free / 10)}% free`].filter(Boolean).join(" · ");
    const taint = element("span", "bad", device.taint ?? "");
    return line(short(device.id), " ", element("span", "faint", notes), " ", taint);
  });
  const title = element("h3", "", node.name, element("span", "warn", node.closure), close);
  byId("node").replaceChildren(title, ...(tenants.length ? tenants : [line("No pod holds a GPU here.")]), ...devices);
}
