// A function's source beside its assembly. Choosing a row in one lights its rows in the other.

/**
 * @typedef {{weights: number[], count: number, raw: number}} Tally
 * @typedef {{address: string, file: number, line: number, target: number, text: string, tally: Tally}} Instruction
 */

const LISTING = { long: 300, heaviestKept: 50 };

/** @returns {Tally} */
function emptyTally() {
  return { weights: data.versions.map(() => 0), count: 0, raw: 0 };
}

/** The listing with most of the function's samples; an inlined function has its host's. @param {number} func */
function listingFor(func) {
  const weights = new Float64Array(data.instructionCount);
  forEachSite((site) => {
    const node = packed.siteNode[site];
    if (tree.real[node] === func || packed.nodeFunction[node] === func) weights[packed.siteInstruction[site]] += sums.siteWeights[site];
  });
  weights[0] = 0;
  const heaviest = weights.reduce((best, weight, i) => weight > weights[best] ? i : best, 0);
  return data.listings.filter((listing) => listing.firstInstruction <= heaviest).pop();
}

/** @param {Listing} listing */
function instructionsOf(listing) {
  /** @type {Instruction[]} */
  const rows = listing.instructions.split("\n").map((row) => {
    const [address, file, line, target, text] = row.split("\t");
    return { address, file: Number(file), line: Number(line), target: Number(target), text, tally: emptyTally() };
  });
  forEachSite((site, version) => {
    const [corrected, raw] = [packed.siteInstruction, packed.siteRawInstruction].map((ofSites) => rows[ofSites[site] - listing.firstInstruction]?.tally);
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

/**
 * A row of either pane, made only if it is shown. Rows with the same `key` light each other.
 * @typedef {{key: string, tally: Tally, heading?: string, cells: () => HTMLElement[], target?: number}} Entry
 * @typedef {{element: HTMLElement, reveal: (key: string) => void}} Pane
 */

/** In a long listing, all but the surroundings of the heaviest rows are folded. @param {Entry[]} entries */
function unfoldedEntries(entries) {
  const shown = new Uint8Array(entries.length).fill(Number(entries.length <= LISTING.long));
  const weight = (/** @type {number} */ i) => entries[i].tally.count + entries[i].tally.raw;
  for (const i of [...entries.keys()].filter(weight).sort((a, b) => weight(b) - weight(a)).slice(0, LISTING.heaviestKept)) {
    shown.fill(1, Math.max(i - 1, 0), i + 2);
  }
  return shown;
}

/**
 * @param {Entry[]} entries
 * @param {[string, string]} labels
 * @param {(key: string, pane: HTMLElement) => void} light
 * @returns {Pane}
 */
function makePane(entries, labels, light) {
  const { table, body } = codeTable(...labels);
  const element = make("div", { className: "pane" }, table);
  const shown = unfoldedEntries(entries);
  /** @type {HTMLElement[]} each entry's row, or the fold that hides it */
  const rows = [];
  const rowAt = (/** @type {number} */ i) => {
    const { key, tally, cells, target = -1 } = entries[i];
    const row = rows[i] = activeRow([...tallyCells(tally), ...cells()], { ArrowRight: () => unfold(target)?.focus() });
    row.dataset.line = key;
    row.onfocus = () => light(key, element);
    return row;
  };
  const unfold = (/** @type {number} */ i) => {
    if (shown[i] === 0) rows[i].click();
    return rows[i];
  };
  const foldOf = (/** @type {number} */ first, /** @type {number} */ end) => {
    const samples = entries.slice(first, end).reduce((sum, entry) => sum + entry.tally.count, 0);
    const text = `⋯ ${end - first} more, with ${samples.toLocaleString("en")} samples`;
    const fold = activeRow([make("td", { className: "faint", colSpan: data.versions.length + 4 }, text)], {
      Enter: () => {
        shown.fill(1, first, end);
        fold.replaceWith(...Array.from({ length: end - first }, (_, n) => rowAt(first + n)));
      },
    });
    for (let i = first; i < end; i++) rows[i] = fold;
    return fold;
  };
  for (let first = 0, end = 1; first < entries.length; first = end++) {
    while (!shown[first] && shown[end] === 0 && !entries[end].heading) end++;
    if (entries[first].heading) body.append(headingRow(entries[first].heading ?? ""));
    body.append(shown[first] ? rowAt(first) : foldOf(first, end));
  }
  const reveal = (/** @type {string} */ key) => {
    if (!entries.some((entry, i) => entry.key === key && shown[i])) unfold(entries.findIndex((entry) => entry.key === key));
  };
  return { element, reveal };
}

/** @param {Listing} listing @param {Instruction[]} instructions @returns {Entry[]} */
function sourceEntries(listing, instructions) {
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
  return [...files].flatMap(([file, tallies]) => {
    const { path, problem, lines } = data.files[file - 1];
    const numbers = new Set(tallies.keys());
    // The page has the lines round those with code; take each such stretch.
    for (const line of tallies.keys()) {
      for (const step of [-1, 1]) {
        for (let at = line + step; at in lines && !numbers.has(at) && Math.abs(at - line) < 13; at += step) numbers.add(at);
      }
    }
    return [...numbers].sort((a, b) => a - b).map((line, i) => ({
      key: `${file}:${line}`, tally: tallies.get(line) ?? emptyTally(), heading: i ? "" : problem ? `${path}: ${problem}` : path,
      cells: () => [make("td", { className: "number faint" }, String(line)), make("td", {}, lines[line] ?? "")],
    }));
  });
}

/** @param {Listing} listing @param {Instruction[]} instructions @returns {Entry[]} */
function assemblyEntries(listing, instructions) {
  const headings = new Map(listing.parts.length > 1 ? listing.parts.map((part) => [part.first, part.name]) : []);
  return instructions.map(({ address, file, line, target, text, tally }, i) => ({
    key: file ? `${file}:${line}` : `at:${i}`, tally, target, heading: headings.get(i),
    cells: () => [make("td", { className: "number faint" }, address), make("td", {}, (target < 0 ? "  " : target <= i ? "↑ " : "↓ ") + text)],
  }));
}

/** @param {HTMLElement} view */
function showSource(view) {
  const func = currentFunction();
  const listing = listingFor(func);
  const listed = new Set(data.listings.map((each) => each.name));
  view.append(make("div", { className: "bar" }, functionChooser(func, (i) => listed.has(data.functions[i][0])),
    make("button", { onclick: functionKeys(func).c }, "Callers and callees"),
    make("span", { className: "faint" }, "Samples are corrected for skid; Raw is where the interrupts landed.")));
  if (!listing) {
    view.append(make("p", { className: "note" }, "This function has no samples of its own here, has no name, or is too light to have its code in the page. See sepctl annotate."));
    return;
  }
  /** @param {string} key @param {HTMLElement | null} from the pane that is not scrolled */
  const light = (key, from) => {
    for (const row of view.querySelectorAll(".chosen")) row.classList.remove("chosen");
    for (const { element, reveal } of panes) {
      reveal(key);
      const rows = [...element.querySelectorAll(`[data-line="${key}"]`)];
      for (const row of rows) row.classList.add("chosen");
      if (element !== from) (rows.find((row) => row.firstChild?.textContent) ?? rows[0])?.scrollIntoView({ block: "center" });
    }
  };
  const instructions = instructionsOf(listing);
  const [source, assembly] = [sourceEntries, assemblyEntries].map((entriesOf) => entriesOf(listing, instructions));
  const panes = [makePane(source, ["Line", source.length ? "Source" : "This function has no source lines"], light),
    makePane(assembly, ["Address", "Assembly"], light)];
  view.append(make("div", { className: "panes" }, ...panes.map((pane) => pane.element)));
  light(assembly.reduce((best, entry) => entry.tally.count > best.tally.count ? entry : best).key, null);
}
