// Top-down and bottom-up trees. Rows are summed as they open.

/**
 * A row stands for some nodes of one function. Each has the weight of its `origins` node: the node
 * itself going down, and the node where the climb began going up. `key` is the way to the row.
 * @typedef {{key: string, func: number, inlined: boolean, nodes: number[], origins: number[], weights: number[],
 *   depth: number, indent: number, parent?: Branch}} Branch
 * @typedef {{up: boolean, weights: Float64Array[], columns: TableColumn<Branch>[]}} Direction
 */

const TREE = { longestHotPath: 200, fork: 14, onlyChild: 3, deepestIndent: 240 };

/** @param {number[]} nodes @param {number[]} origins @param {Direction} direction @param {Branch} [parent] */
function toBranches(nodes, origins, { weights }, parent) {
  /** @type {Map<number, Branch>} */
  const branches = new Map();
  nodes.forEach((node, i) => {
    if (!node || !weights.some((own) => own[origins[i]])) return;
    // One function is one top row, whether it was inlined or not.
    const [func, inlined] = [packed.nodeFunction[node], parent ? packed.nodeInlined[node] : 0];
    let branch = branches.get(2 * func + inlined);
    if (!branch) {
      branches.set(2 * func + inlined, branch = { key: `${parent?.key ?? ""}/${2 * func + inlined}`, func, inlined: Boolean(inlined),
        nodes: [], origins: [], weights: weights.map(() => 0), depth: parent ? parent.depth + 1 : 0, indent: 0, parent });
    }
    branch.nodes.push(node);
    branch.origins.push(origins[i]);
    for (let v = 0; v < weights.length; v++) branch.weights[v] += weights[v][origins[i]];
  });
  // A chain of calls stays on the screen, since rows move right chiefly where the tree forks.
  for (const branch of branches.values()) branch.indent = parent ? parent.indent + (branches.size > 1 ? TREE.fork : TREE.onlyChild) : 0;
  return [...branches.values()].sort(heaviestFirst);
}

/** @param {Branch} branch @param {Direction} direction */
function branchesBelow(branch, direction) {
  const nodes = direction.up ? branch.nodes.map((node) => packed.nodeCaller[node]) : branch.nodes.flatMap(calleesOf);
  return toBranches(nodes, direction.up ? branch.origins : nodes, direction, branch);
}

/** Opens a row, and on down while one child has most of the weight. @param {Branch} branch @param {Direction} direction @param {number} most */
function openHotPath(branch, direction, most) {
  for (; most > 0; most--) {
    const [heaviest] = branchesBelow(branch, direction);
    memory().open.add(branch.key);
    if (!heaviest || Math.max(...heaviest.weights) <= Math.max(...branch.weights) / 2) return;
    branch = heaviest;
  }
}

/** @param {Branch} branch @param {Direction} direction */
function branchRow(branch, direction) {
  const { open } = memory();
  const { func, key, depth, indent } = branch;
  const isLeaf = branch.nodes.every((node) => direction.up ? !packed.nodeCaller[node]
    : !calleesOf(node).some((callee) => direction.weights.some((own) => own[callee])));
  const isOpen = !isLeaf && open.has(key);
  const [name, module] = functionCells(func, branch.inlined ? " (inlined)" : "");
  const change = (/** @type {number} */ levels) => {
    if (levels) openHotPath(branch, direction, levels);
    else open.delete(key);
    memory().touched = true;
    for (let next; (next = row.nextElementSibling) && Number(next.getAttribute("aria-level")) > depth + 1;) next.remove();
    const rows = branchRows([branch], direction);
    row.replaceWith(rows);
    findKeyed(byId("view"), key)?.focus();
  };
  const row = activeRow(key, [...direction.columns.map((column) => column.cell(branch)), name, module], {
    ...functionKeys(func, direction.up && !depth ? "" : "total"),
    ArrowRight: () => isOpen ? moveFocus(row, 1) : change(1),
    ArrowLeft: () => isOpen ? change(0) : findKeyed(byId("view"), branch.parent?.key)?.focus(),
    Enter: () => change(isOpen ? 0 : TREE.longestHotPath),
  });
  row.setAttribute("aria-level", String(depth + 1));
  if (!isLeaf) row.setAttribute("aria-expanded", String(isOpen));
  name.classList.add("twig");
  name.style.paddingLeft = `${22 + Math.min(indent, TREE.deepestIndent)}px`;
  if (indent > TREE.deepestIndent) name.dataset.depth = String(depth);
  return row;
}

/** The rows of some siblings, and of all that is open beneath them. @param {Branch[]} siblings @param {Direction} direction */
function branchRows(siblings, direction) {
  const rows = document.createDocumentFragment();
  const { open } = memory();
  /** @type {(Branch | HTMLElement)[]} */
  const waiting = [];
  const add = (/** @type {Branch[]} */ branches) => {
    const [shown, more] = paged(branches[0]?.parent?.key ?? "top", branches, ROWS_A_PAGE);
    more[0]?.setAttribute("aria-level", String(branches[0].depth + 1));
    for (const next of [...more, ...shown.reverse()]) waiting.push(next);
  };
  add(siblings);
  for (let next; (next = waiting.pop());) {
    rows.append(next instanceof HTMLElement ? next : branchRow(next, direction));
    if (!(next instanceof HTMLElement) && open.has(next.key)) add(branchesBelow(next, direction));
  }
  return rows;
}

/** @param {HTMLElement} view @param {boolean} up */
function showTree(view, up) {
  const { self, total } = nodeSums();
  /** @type {Direction} */
  const direction = { up, weights: up ? self : total, columns: rowWeightColumns(up ? "Share" : "Total") };
  const selfOf = (/** @type {Branch} */ branch) => sumRows([self[state.version]], branch.nodes)[0];
  if (!up) direction.columns.push({ id: "self", heading: "#Self", value: selfOf, cell: (branch) => numberCell(percentText(selfOf(branch), wholeWeight())) });
  const nodes = up ? [] : calleesOf(0);
  for (let node = 1; up && node < self[0].length; node++) {
    if (self.some((own) => own[node])) nodes.push(node);
  }
  const roots = toBranches(nodes, nodes, direction);
  const { table, body } = makeTable([...direction.columns.map((column) => column.heading), "Function", "Module"]);
  if (!memory().touched) memory().open.clear();
  if (!memory().touched && roots.length) openHotPath(roots[0], direction, up ? 1 : TREE.longestHotPath);
  table.setAttribute("role", "treegrid");
  body.append(branchRows(roots, direction));
  view.append(stacksNote(), severalVersions ? bar(hint(versionsHint())) : "", table);
}
