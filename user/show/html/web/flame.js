// The flame graph, root at the top. For a version other than the base, colour is the change from it.

const FLAME = { row: 19, deepest: 400 };

/** @typedef {{node: number, x: number, width: number, depth: number}} Box */

/** @param {number} zoom @param {number} width */
function layOutFlames(zoom, width) {
  const { total } = sums.versions[currentVersion()];
  const path = [zoom];
  while (path[0] && path.length < 8) path.unshift(packed.nodeCaller[path[0]]);
  /** @type {Box[]} */
  const boxes = path.map((node, depth) => ({ node, x: 0, width, depth }));
  const scale = width / total[zoom];
  for (let i = boxes.length - 1; i < boxes.length && boxes[i].depth < FLAME.deepest; i++) {
    let { x } = boxes[i];
    for (const node of calleesOf(boxes[i].node).filter((callee) => total[callee] * scale >= 0.5).sort((a, b) => total[b] - total[a])) {
      boxes.push({ node, x, width: total[node] * scale, depth: boxes[i].depth + 1 });
      x += total[node] * scale;
    }
  }
  return boxes;
}

/** @param {number} node */
function flameName(node) {
  return node ? functionName(packed.nodeFunction[node]) : "all";
}

/** @param {number} node @param {number} lightness */
function flameColour(node, lightness) {
  if (state.search) return node && matchesSearch(flameName(node)) ? "#e879f9" : `hsl(210 8% ${lightness + 8}%)`;
  if (currentVersion()) {
    const [before, after] = [0, currentVersion()].map((v) => sums.versions[v].total[node]);
    const change = (after - before) / Math.max(after, before);
    return `hsl(${change > 0 ? 2 : 212} ${Math.min(100, 220 * Math.abs(change))}% ${lightness + 6 - 12 * Math.abs(change)}%)`;
  }
  const func = packed.nodeFunction[node];
  const shade = Math.imul(func + 1, 2654435761) >>> 27;
  const kernel = data.functions[func][1] === "[kernel]";
  return `hsl(${kernel ? 195 + shade : 14 + shade} ${packed.nodeInlined[node] ? 55 : 88}% ${lightness}%)`;
}

/** @param {number} node */
function describeFlame(node) {
  return [`${flameName(node)}${packed.nodeInlined[node] ? " (inlined)" : ""}  ${functionModule(packed.nodeFunction[node])}`,
    ...sums.versions.map(({ total, whole }, v) => `${data.versions.length > 1 ? `${data.versions[v].name}: ` : ""}${
      percentText(total[node], whole) || "0%"}  ${weightText(total[node], currentEvent().unit)}`)].join("\n");
}

/** The weight under the frames that match the search, each sample counted once. */
function matchedWeight() {
  const { self } = sums.versions[currentVersion()];
  const matching = Uint8Array.from(data.functions, (_, func) => Number(matchesSearch(functionName(func))));
  const inside = new Uint8Array(self.length);
  let weight = 0;
  for (let node = 1; node < self.length; node++) {
    inside[node] = inside[packed.nodeCaller[node]] | matching[packed.nodeFunction[node]];
    weight += inside[node] * self[node];
  }
  return weight;
}

/** @param {Box[]} boxes @param {Box} from @param {string} key */
function neighbourFlame(boxes, from, key) {
  const level = boxes.filter((box) => box.depth === from.depth);
  return {
    ArrowUp: boxes.find((box) => from.node && box.node === packed.nodeCaller[from.node]),
    ArrowDown: boxes.find((box) => box.node && packed.nodeCaller[box.node] === from.node),
    ArrowLeft: level[level.indexOf(from) - 1],
    ArrowRight: level[level.indexOf(from) + 1],
  }[key] ?? from;
}

/** @param {HTMLElement} view */
function showFlames(view) {
  const canvas = make("canvas", { tabIndex: 0, className: "flames" });
  const status = make("span", { className: "faint", id: "flame-status" });
  const { total, whole } = sums.versions[currentVersion()];
  const zoom = total[state.zoom] ? state.zoom : 0;
  const draw = () => {
    const pen = beginDrawing(canvas, (boxes[boxes.length - 1].depth + 1) * FLAME.row);
    const lightness = parseFloat(colour("--flame-light"));
    for (const box of boxes) {
      pen.fillStyle = flameColour(box.node, lightness);
      pen.fillRect(box.x, box.depth * FLAME.row, Math.max(box.width - 1, 0.5), FLAME.row - 1);
      pen.fillStyle = "#14181d";
      if (box.width > 24) drawClipped(pen, flameName(box.node), box.x + 4, (box.depth + 0.5) * FLAME.row, box.width - 8);
    }
    pen.strokeStyle = colour("--accent");
    pen.lineWidth = 2;
    pen.strokeRect(chosen.x + 1, chosen.depth * FLAME.row + 1, chosen.width - 2, FLAME.row - 3);
    status.textContent = state.search ? `Matched: ${percentText(matchedWeight(), whole) || "0%"}` : describeFlame(chosen.node);
  };
  view.append(make("div", { className: "bar" }, searchBox(draw), make("button", { onclick: () => go({ zoom: 0 }) }, "Zoom out"),
    currentVersion() ? `Red grew and blue shrank since ${data.versions[0].name}.` : "", status), canvas);
  const boxes = layOutFlames(zoom, canvas.clientWidth);
  let chosen = boxes.find((box) => box.node === zoom) ?? boxes[0];
  const boxAt = (/** @type {MouseEvent} */ event) => boxes.find((box) =>
    box.depth === Math.floor(event.offsetY / FLAME.row) && event.offsetX >= box.x && event.offsetX < box.x + box.width);
  canvas.onmousemove = (event) => showTip(event, [boxAt(event)].map((box) => box ? describeFlame(box.node) : "")[0]);
  canvas.onmouseleave = (event) => showTip(event, "");
  canvas.onclick = (event) => go({ zoom: boxAt(event)?.node ?? zoom });
  canvas.onkeydown = (event) => {
    if (event.key === "Enter") return go({ zoom: chosen.node });
    if (!event.key.startsWith("Arrow")) return event.ctrlKey || event.metaKey || functionKeys(tree.real[chosen.node])[event.key]?.();
    event.preventDefault();
    chosen = neighbourFlame(boxes, chosen, event.key);
    draw();
  };
  draw();
}
