// A function's source beside its assembly. Choosing a row in one lights its rows in the other.

/**
 * @typedef {{weights: number[], count: number, raw: number}} Tally
 * @typedef {{address: string, file: number, line: number, target: number, text: string, tally: Tally}} Instruction
 */

const LONG_LISTING = 600;

/** @returns {Tally} */
function emptyTally() {
  return { weights: data.versions.map(() => 0), count: 0, raw: 0 };
}

/** The listing with most of the routine's samples; an inlined routine has its host's. @param {number} routine */
function listingFor(routine) {
  const weights = new Float64Array(data.spots);
  forEachSite((site) => {
    const node = packed.siteNode[site];
    if (tree.real[node] === routine || packed.nodeRoutine[node] === routine) weights[packed.siteSpot[site]] += sums.siteWeights[site];
  });
  weights[0] = 0;
  const spot = weights.reduce((best, weight, i) => weight > weights[best] ? i : best, 0);
  return data.functions.filter((listing) => listing.firstSpot <= spot).pop();
}

/** @param {Listing} listing */
function instructionsOf(listing) {
  /** @type {Instruction[]} */
  const rows = listing.instructions.split("\n").map((row) => {
    const [address, file, line, target, text] = row.split("\t");
    return { address, file: Number(file), line: Number(line), target: Number(target), text, tally: emptyTally() };
  });
  forEachSite((site, version) => {
    const [corrected, raw] = [packed.siteSpot, packed.siteRawSpot].map((spots) => rows[spots[site] - listing.firstSpot]?.tally);
    if (raw) raw.raw += sums.siteCounts[site];
    if (!corrected) return;
    corrected.weights[version] += sums.siteWeights[site];
    corrected.count += sums.siteCounts[site];
  });
  return rows;
}

/** @param {Tally | undefined} tally */
function tallyCells(tally) {
  const count = (/** @type {number | undefined} */ n) => numberCell(n ? n.toLocaleString("en") : "");
  const raw = count(tally?.raw);
  raw.classList.add("faint");
  return [...sums.versions.map((version, v) => shareCell(tally?.weights[v] ?? 0, version.whole)), count(tally?.count), raw];
}

/** @param {string} label @param {string} text */
function codeTable(label, text) {
  const made = makeTable([...data.versions.map((version) => `#${data.versions.length > 1 ? baseName(version.name).slice(0, 12) : "Share"}`),
    "#Samples", "#Raw", `#${label}`, text]);
  made.table.className = "code";
  return made;
}

/** @param {string} text */
function headingRow(text) {
  return make("tr", { className: "heading" }, make("td", { colSpan: data.versions.length + 4 }, text));
}

/** @typedef {(file: number, line: number, cells: HTMLElement[], keys?: Record<string, () => void>) => HTMLElement} RowMaker */

/** @param {Listing} listing @param {Instruction[]} instructions @param {RowMaker} linkedRow */
function sourcePane(listing, instructions, linkedRow) {
  /** @type {Map<number, Map<number, Tally>>} */
  const files = new Map(listing.file ? [[listing.file, new Map()]] : []);
  for (const { file, line, tally } of instructions.filter((row) => row.file)) {
    const lines = files.get(file) ?? new Map();
    const sum = lines.get(line) ?? emptyTally();
    files.set(file, lines.set(line, sum));
    tally.weights.forEach((weight, v) => { sum.weights[v] += weight; });
    sum.count += tally.count;
    sum.raw += tally.raw;
  }
  const { table, body } = codeTable("Line", "Source");
  for (const [file, tallies] of files) {
    const { path, problem, lines } = data.files[file - 1];
    const shown = new Set(tallies.keys());
    // The page has the lines round those with code; take each such stretch.
    for (const line of tallies.keys()) {
      for (const step of [-1, 1]) {
        for (let at = line + step; at in lines && !shown.has(at) && Math.abs(at - line) < 13; at += step) shown.add(at);
      }
    }
    body.append(headingRow(problem ? `${path}: ${problem}` : path));
    for (const line of [...shown].sort((a, b) => a - b)) {
      body.append(linkedRow(file, line, [...tallyCells(tallies.get(line)), make("td", { className: "number faint" }, String(line)), make("td", {}, lines[line] ?? "")]));
    }
  }
  if (!files.size) body.append(headingRow("This function has no source lines."));
  return make("div", { className: "pane" }, table);
}

/** @param {Listing} listing @param {Instruction[]} instructions @param {RowMaker} linkedRow */
function assemblyPane(listing, instructions, linkedRow) {
  const { table, body } = codeTable("Address", "Assembly");
  const sampled = (/** @type {number} */ i) => instructions[i]?.tally.count || instructions[i]?.tally.raw;
  /** @type {HTMLElement[]} */
  const rows = [];
  const rowAt = (/** @type {number} */ i) => {
    const { address, file, line, target, text, tally } = instructions[i];
    const arrow = target < 0 ? "  " : target <= i ? "↑ " : "↓ ";
    return rows[i] = linkedRow(file, line, [...tallyCells(tally), make("td", { className: "number faint" }, address), make("td", {}, arrow + text)],
      { ArrowRight: () => rows[target]?.focus() });
  };
  const isFolded = (/** @type {number} */ i) => instructions.length > LONG_LISTING && i < instructions.length &&
    ![-2, -1, 0, 1, 2].some((near) => sampled(i + near));
  const headings = new Map(listing.parts.map((part) => [part.first, part.name]));
  for (let i = 0; i < instructions.length;) {
    const first = i++;
    if (headings.size > 1 && headings.has(first)) body.append(headingRow(headings.get(first) ?? ""));
    while (isFolded(first) && isFolded(i) && !headings.has(i)) i++;
    const count = i - first;
    const fold = count > 1 && activeRow([make("td", { className: "faint", colSpan: data.versions.length + 4 }, `⋯ ${count} instructions without samples`)],
      { Enter: () => fold && fold.replaceWith(...Array.from({ length: count }, (_, n) => rowAt(first + n))) });
    body.append(fold || rowAt(first));
  }
  return make("div", { className: "pane" }, table);
}

/** @param {HTMLElement} view */
function showSource(view) {
  const routine = currentRoutine();
  const listing = listingFor(routine);
  const listed = new Set(data.functions.map((each) => each.name));
  view.append(make("div", { className: "bar" }, routineChooser(routine, (i) => listed.has(data.routines[i][0])),
    make("button", { onclick: routineKeys(routine).c }, "Callers and callees"),
    make("span", { className: "faint" }, "Samples are corrected for skid; Raw is where the interrupts landed.")));
  if (!listing) {
    view.append(make("p", { className: "note" }, "This function has no samples of its own here, has no name, or is too light to have its code in the page. See sepctl annotate."));
    return;
  }
  const panes = make("div", { className: "panes" });
  /** @param {string} key @param {Element | null} from the pane that is not scrolled */
  const light = (key, from) => {
    for (const row of panes.querySelectorAll(".chosen")) row.classList.remove("chosen");
    for (const pane of panes.children) {
      const rows = [...pane.querySelectorAll(`[data-line="${key}"]`)];
      for (const row of rows) row.classList.add("chosen");
      if (pane !== from) (rows.find((row) => row.firstChild?.textContent) ?? rows[0])?.scrollIntoView({ block: "center" });
    }
  };
  /** @type {RowMaker} */
  const linkedRow = (file, line, cells, keys = {}) => {
    const row = activeRow(cells, keys);
    if (file) row.dataset.line = `${file}:${line}`;
    row.onfocus = () => light(`${file}:${line}`, row.closest(".pane"));
    return row;
  };
  const instructions = instructionsOf(listing);
  const hottest = instructions.reduce((best, row) => row.tally.count > best.tally.count ? row : best);
  panes.append(sourcePane(listing, instructions, linkedRow), assemblyPane(listing, instructions, linkedRow));
  view.append(panes);
  light(`${hottest.file}:${hottest.line}`, null);
}
