// Top-down and bottom-up trees, and one function's callers and callees. Rows are summed as they open.

/**
 * A row stands for some nodes of one function. Each has the weight of its `origins` node: the node
 * itself going down, and the node where the climb began going up.
 * @typedef {{func: number, nodes: number[], origins: number[], weights: number[]}} Branch
 * @typedef {{up: boolean, weights: Float64Array[]}} Direction
 */

const MOST_BRANCHES = 200;

/** @param {[number, number][]} pairs of node and origin @param {Direction} direction */
function toBranches(pairs, direction) {
  /** @type {Map<number, Branch>} */
  const branches = new Map();
  for (const [node, origin] of pairs) {
    if (!node || !direction.weights.some((weights) => weights[origin])) continue;
    const func = packed.nodeFunction[node];
    const branch = branches.get(func) ?? { func, nodes: [], origins: [], weights: direction.weights.map(() => 0) };
    branches.set(func, branch);
    branch.nodes.push(node);
    branch.origins.push(origin);
    direction.weights.forEach((weights, v) => { branch.weights[v] += weights[origin]; });
  }
  return [...branches.values()].sort((a, b) => b.weights[currentVersion()] - a.weights[currentVersion()]);
}

/** @param {Pick<Branch, "nodes" | "origins">} branch @param {Direction} direction */
function branchesBelow(branch, direction) {
  return toBranches(direction.up ? branch.nodes.map((node, i) => [packed.nodeCaller[node], branch.origins[i]])
    : branch.nodes.flatMap(calleesOf).map((node) => [node, node]), direction);
}

/** @param {Branch} branch @param {Direction} direction */
function branchFigures(branch, direction) {
  const cells = sums.versions.flatMap((version, v) =>
    [shareCell(branch.weights[v], version.whole), numberCell(weightText(branch.weights[v], currentEvent().unit))]);
  const { self, whole } = sums.versions[currentVersion()];
  return direction.up ? cells : [...cells, numberCell(percentText(branch.nodes.reduce((sum, node) => sum + self[node], 0), whole))];
}

/**
 * @param {Branch} branch
 * @param {Direction} direction
 * @param {number} depth
 * @returns {{row: HTMLElement, open: (follow: boolean) => void}}
 */
function branchRow(branch, direction, depth) {
  const leaf = branch.nodes.every((node) => !(direction.up ? packed.nodeCaller : tree.firstCallee)[node]);
  const inlined = branch.nodes.every((node) => packed.nodeInlined[node]);
  const name = textCell("");
  const label = () => {
    name.textContent = `${leaf ? "\u2003" : row.ariaExpanded === "true" ? "▾" : "▸"} ${functionName(branch.func)}${inlined ? " (inlined)" : ""}`;
  };
  const close = () => {
    for (let next; (next = row.nextElementSibling) && Number(next.ariaLevel) > depth + 1;) next.remove();
    row.ariaExpanded = "false";
    label();
  };
  /** @param {boolean} follow on down while one child has most of the weight */
  const open = (follow) => {
    if (leaf || row.ariaExpanded === "true") return;
    const below = branchesBelow(branch, direction).slice(0, MOST_BRANCHES);
    const rows = below.map((child) => branchRow(child, direction, depth + 1));
    row.after(...rows.map((child) => child.row));
    row.ariaExpanded = "true";
    label();
    if (follow && depth < 200 && below[0]?.weights[currentVersion()] > branch.weights[currentVersion()] / 2) rows[0].open(true);
  };
  const row = activeRow([...branchFigures(branch, direction), name, textCell(functionModule(branch.func), "aside")], {
    ...functionKeys(branch.func), ArrowRight: () => open(false), ArrowLeft: close,
    Enter: () => row.ariaExpanded === "true" ? close() : open(true),
  });
  row.ariaLevel = String(depth + 1);
  name.style.paddingLeft = `${8 + 12 * Math.min(depth, 50)}px`;
  name.title = functionName(branch.func);
  label();
  return { row, open };
}

/** @param {Branch[]} roots @param {Direction} direction @param {boolean} openFirst */
function treeTable(roots, direction, openFirst) {
  const { table, body } = makeTable([
    ...data.versions.flatMap((version) => [`#${data.versions.length > 1 ? baseName(version.name).slice(0, 30) : "Share"}`, `#${currentEvent().event}`]),
    ...direction.up ? [] : ["#Self"], "Function", ""]);
  const rows = roots.slice(0, MOST_BRANCHES).map((branch) => branchRow(branch, direction, 0));
  body.append(...rows.map((root) => root.row));
  if (openFirst) rows[0]?.open(!direction.up);
  return table;
}

/** @param {boolean} up */
function byTotals(up) {
  return { up, weights: sums.versions.map((version) => version.total) };
}

function treeHelp() {
  return make("div", { className: "bar faint" }, "Arrows: move, open and close. Enter: follow the hot path. s: source. c: callers and callees.");
}

/** @param {HTMLElement} view */
function showTopDown(view) {
  view.append(treeHelp(), treeTable(branchesBelow({ nodes: [0], origins: [0] }, byTotals(false)), byTotals(false), true));
}

/** @param {HTMLElement} view */
function showBottomUp(view) {
  const direction = { up: true, weights: sums.versions.map((version) => version.self) };
  /** @type {Set<number>} */
  const sampled = new Set();
  forEachSite((site) => sampled.add(packed.siteNode[site]));
  view.append(treeHelp(), treeTable(toBranches(Array.from(sampled, (node) => [node, node]), direction), direction, true));
}

/** A choice among the heaviest functions. @param {number} func @param {(func: number) => boolean} offered */
function functionChooser(func, offered) {
  const totals = functionTotals(sums.versions[currentVersion()]);
  const heaviest = [...totals.keys()].filter((i) => totals[i] && offered(i)).sort((a, b) => totals[b] - totals[a]).slice(0, 300);
  if (!heaviest.includes(func)) heaviest.push(func);
  return chooser("Function", heaviest.map((i) => functionName(i).slice(0, 200)), heaviest.indexOf(func), (i) => go({ func: heaviest[i] }));
}

/** @param {HTMLElement} view */
function showCallers(view) {
  const func = currentFunction();
  /** @type {number[]} */
  const nodes = [];
  packed.nodeFunction.forEach((own, node) => { if (own === func && tree.outermost[node]) nodes.push(node); });
  const { total, whole } = sums.versions[currentVersion()];
  const side = (/** @type {string} */ title, /** @type {boolean} */ up) => make("div", {}, make("h2", {}, title),
    treeTable(branchesBelow({ nodes, origins: nodes }, byTotals(up)), byTotals(up), false));
  view.append(make("div", { className: "bar" }, functionChooser(func, () => true),
    `${percentText(nodes.reduce((sum, node) => sum + total[node], 0), whole) || "0%"} with its callees`,
    make("button", { onclick: functionKeys(func).s }, "Source")),
  make("div", { className: "halves" }, side("Callers", true), side("Callees", false)));
}
