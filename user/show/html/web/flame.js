// The flame graph, root at the top. For a version other than the base, colour is the change from it.

const FLAME = { row: 19, deepest: 400 };

/** @typedef {{node: number, x: number, width: number, depth: number}} Box */

/** @param {number} zoom @param {number} width */
function layOutFlames(zoom, width) {
  const total = nodeSums().total[state.version];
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

/** @param {number} node @param {number} lightness @param {Uint8Array | null} matching @param {Float64Array[]} totals */
function flameColour(node, lightness, matching, totals) {
  if (matching) return node && matching[packed.nodeFunction[node]] ? "#e879f9" : `hsl(210 8% ${lightness + 8}%)`;
  if (state.version) {
    const [before, after] = [0, state.version].map((v) => totals[v][node]);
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
    ...nodeSums().total.map((total, v) => `${severalVersions ? `${data.versions[v].name}: ` : ""}${
      percentText(total[node], total[0]) || "0%"}  ${weightText(total[node], currentEvent().unit)}`)].join("\n");
}

/** The weight under the frames that match, each sample counted once. @param {Uint8Array} matching */
function matchedWeight(matching) {
  const self = nodeSums().self[state.version];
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
  const reason = emptyReason([state.version]);
  if (reason) return view.append(note(reason));
  const canvas = keyed("flames", make("canvas", { tabIndex: 0, className: "flames" }));
  const status = make("span", { id: "flame-status" });
  const totals = nodeSums().total;
  const zoom = totals[state.version][state.zoom] ? state.zoom : 0;
  const describe = () => {
    byId("status").textContent = chosen.node ? describeFunction(packed.nodeFunction[chosen.node]) : "";
    memory().focus = `flame ${chosen.node}`;
  };
  const draw = () => {
    const matching = state.search ? matchingFunctions() : null;
    const pen = beginDrawing(canvas, (boxes[boxes.length - 1].depth + 1) * FLAME.row);
    const lightness = parseFloat(colour("--flame-light"));
    for (const box of boxes) {
      pen.fillStyle = flameColour(box.node, lightness, matching, totals);
      pen.fillRect(box.x, box.depth * FLAME.row, Math.max(box.width - 1, 0.5), FLAME.row - 1);
      pen.fillStyle = "#14181d";
      if (box.width > 24) drawName(pen, flameName(box.node), box.x + 4, (box.depth + 0.5) * FLAME.row, box.width - 8);
    }
    pen.strokeStyle = colour("--accent");
    pen.lineWidth = 2;
    pen.strokeRect(chosen.x + 1, chosen.depth * FLAME.row + 1, chosen.width - 2, FLAME.row - 3);
    status.textContent = matching ? `Matched: ${percentText(matchedWeight(matching), wholeWeight()) || "0%"}` : describeFlame(chosen.node);
    describe();
  };
  view.append(stacksNote(), make("div", { className: "bar sticky" }, searchBox(draw), make("button", { onclick: () => go({ zoom: 0 }) }, "Zoom out"),
    state.version ? hint(`Red grew and blue shrank since ${data.versions[0].name}.`) : "", status), canvas);
  const boxes = layOutFlames(zoom, canvas.clientWidth);
  if (boxes.some((box) => box.depth === FLAME.deepest && calleesOf(box.node).some((callee) => totals[state.version][callee]))) {
    canvas.before(note(`Stacks go deeper than the ${FLAME.deepest} frames shown. Zoom into a frame to see more.`));
  }
  let chosen = boxes.find((box) => `flame ${box.node}` === memory().focus) ?? boxes.find((box) => box.node === zoom) ?? boxes[0];
  const boxAt = (/** @type {MouseEvent} */ event) => boxes.find((box) =>
    box.depth === Math.floor(event.offsetY / FLAME.row) && event.offsetX >= box.x && event.offsetX < box.x + box.width);
  canvas.onmousemove = (event) => showTip(event, [boxAt(event)].map((box) => box ? describeFlame(box.node) : "")[0]);
  canvas.onmouseleave = (event) => showTip(event, "");
  canvas.onclick = (event) => go({ zoom: boxAt(event)?.node ?? zoom });
  canvas.onkeydown = (event) => {
    if (!isPlainKey(event)) return;
    if (event.key === "Enter") return go({ zoom: chosen.node });
    if (!event.key.startsWith("Arrow")) return functionKeys(packed.nodeFunction[chosen.node], "total")[event.key]?.();
    event.preventDefault();
    chosen = neighbourFlame(boxes, chosen, event.key);
    draw();
    const top = canvas.getBoundingClientRect().top - view.getBoundingClientRect().top + chosen.depth * FLAME.row;
    view.scrollTop += Math.min(top - 3 * FLAME.row, 0) + Math.max(top + 2 * FLAME.row - view.clientHeight, 0);
  };
  draw();
}
