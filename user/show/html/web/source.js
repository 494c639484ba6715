// A function's source beside its assembly. Choosing a row in one lights its rows in the other.

const LISTING = { long: 150, heaviestKept: 20, linesAround: 12 };

/**
 * A row of either pane, made only if it is shown. Rows with the same `line` light each other.
 * @typedef {{key: string, line: string, tally: Tally, label: string, text: string, place?: string, heading?: string,
 *   inner?: Entry[], keys?: Keys}} Entry
 * @typedef {{element: HTMLElement, reveal: (is: (entry: Entry) => boolean) => Entry | undefined}} Pane
 */

/** Whether the counts before skid correction can differ. */
function hasRawCounts() {
  return data.columns.some((column) => column.corrected && column.version === state.version && column.name === currentEvent().name);
}

/** @returns {[string, (tally: Tally) => HTMLElement][]} */
function tallyColumns() {
  const { unit, counted } = currentEvent();
  const most = Math.max(...data.versions.map((_, v) => wholeWeight(v)));
  const doubt = (/** @type {Tally} */ { count, shared, doubtful }) => doubtful && 4 * doubtful >= count ? "?" : shared && 4 * shared >= count ? "~" : "\u00a0";
  /** @type {ReturnType<typeof tallyColumns>} */
  const columns = [["#Total", (tally) => numberCell(percentText(tally.total[state.version], wholeWeight()))]];
  data.versions.forEach(({ name }, v) => columns.push(severalVersions
    ? [`#${name}`, (tally) => shareCell(tally.self[v], most, weightText(tally.self[v], unit))] : ["#Self", (tally) => shareCell(tally.self[v], most)]));
  columns.push([`#${counted[0].toUpperCase()}${counted.slice(1)}`, (tally) => numberCell(countText(tally.count) + doubt(tally))]);
  if (hasRawCounts()) columns.push(["#Raw", (tally) => numberCell(countText(tally.raw), "faint")]);
  return columns;
}

/** @param {Entry} entry */
function entryWeight({ tally }) {
  return Math.max(...tally.total) || tally.raw * Number.MIN_VALUE;
}

/** In a long listing, all but the surroundings of the heaviest rows are folded. @param {Entry[]} entries */
function unfoldedEntries(entries) {
  const shown = new Uint8Array(entries.length).fill(Number(entries.length <= LISTING.long));
  const weights = entries.map(entryWeight);
  for (const i of [...weights.keys()].filter((each) => weights[each]).sort((a, b) => weights[b] - weights[a]).slice(0, LISTING.heaviestKept)) {
    shown.fill(1, Math.max(i - 1, 0), i + 2);
  }
  // A fold of one row would hide nothing.
  for (let i = 1; i < shown.length - 1; i++) shown[i] |= shown[i - 1] & shown[i + 1];
  return shown;
}

/**
 * @param {Entry[]} entries
 * @param {string[]} headings
 * @param {Keys} keys for every row
 * @param {(line: string, pane: HTMLElement) => void} light
 * @returns {Pane}
 */
function makePane(entries, headings, keys, light) {
  const columns = tallyColumns();
  const { table, body } = makeTable([...columns.map(([heading]) => heading), ...headings]);
  const element = make("div", { className: "pane code" }, table);
  const { open } = memory();
  const shown = unfoldedEntries(entries).map((is, i) => is || Number(open.has(`shown ${entries[i].key}`)));
  const redraw = (/** @type {string} */ focus) => {
    draw();
    findKeyed(body, focus)?.focus();
  };
  const rowOf = (/** @type {Entry} */ entry, isInner = false) => {
    const { key, line, tally, label, text, inner } = entry;
    const toggle = () => {
      if (!open.delete(key)) open.add(key);
      redraw(key);
    };
    const row = activeRow(key, [...columns.map(([, cell]) => cell(tally)), numberCell(label, "faint"), make("td", { className: "twig" }, text)],
      { ...keys, ...entry.keys, ...inner?.length ? { Enter: toggle } : {} });
    if (inner?.length) row.setAttribute("aria-expanded", String(open.has(key)));
    if (isInner) row.className = "inner";
    row.dataset.line = line;
    row.onfocus = () => light(line, element);
    return row;
  };
  const foldOf = (/** @type {number} */ first, /** @type {number} */ end) => {
    const count = entries.slice(first, end).reduce((sum, entry) => sum + entry.tally.count, 0);
    return wideRow(`fold ${entries[first].key}`, `⋯ ${end - first} more, with ${countText(count) || "no"} ${currentEvent().counted}`, {
      ...keys,
      Enter: () => {
        show(first, end);
        redraw(entries[first].key);
      },
    });
  };
  const show = (/** @type {number} */ first, /** @type {number} */ end) => {
    shown.fill(1, first, end);
    for (const entry of entries.slice(first, end)) open.add(`shown ${entry.key}`);
  };
  const draw = () => {
    body.replaceChildren();
    for (let first = 0, end = 1; first < entries.length; first = end++) {
      const entry = entries[first];
      while (!shown[first] && shown[end] === 0 && !entries[end].heading) end++;
      if (entry.heading) body.append(make("tr", { className: "heading" }, make("td", { colSpan: 99 }, entry.heading)));
      body.append(shown[first] ? rowOf(entry) : foldOf(first, end));
      if (shown[first] && open.has(entry.key)) body.append(...(entry.inner ?? []).map((each) => rowOf(each, true)));
    }
  };
  /** Unfolds the heaviest of some entries. @type {Pane["reveal"]} */
  const reveal = (is) => {
    const [best] = [...entries.keys()].filter((i) => is(entries[i])).sort((a, b) => entryWeight(entries[b]) - entryWeight(entries[a]));
    if (shown[best] === 0) {
      show(Math.max(best - 2, 0), best + 3);
      draw();
    }
    return entries[best];
  };
  draw();
  return { element, reveal };
}

/** What is folded under each line, heaviest first. @param {Map<string, Tally>} tallies */
function innerEntries(tallies) {
  /** @type {Map<string, Entry[]>} */
  const inner = new Map();
  for (const [key, tally] of tallies) {
    const [line, what] = key.split(">");
    if (!what || !tally.total.some(Boolean)) continue;
    const [number, at] = what.split(":").map(Number);
    const file = data.files[number - 1];
    const place = at === undefined ? "" : file ? `${baseName(file.path)}:${at}` : "[no line]";
    const keys = place ? {} : functionKeys(number, "total");
    inner.set(line, inner.get(line) ?? []).get(line)?.push({ key, line, tally, label: "", place, keys: { ...keys, Enter: keys.s },
      text: place ? `${place}  ${file?.lines?.[at]?.trim() ?? ""}` : `→ ${functionName(number)}` });
  }
  for (const entries of inner.values()) entries.sort((a, b) => entryWeight(b) - entryWeight(a));
  return inner;
}

/** @param {Instruction[]} instructions @param {Map<string, Tally>} tallies @returns {Entry[]} */
function sourceEntries(instructions, tallies) {
  const inner = innerEntries(tallies);
  /** @type {Map<number, Set<number>>} */
  const files = new Map();
  for (const key of new Set([...instructions.map((row) => row.line), ...tallies.keys()])) {
    const [file, line] = key.split(":").map(Number);
    if (file && line && !key.includes(">")) files.set(file, (files.get(file) ?? new Set()).add(line));
  }
  return [...files].flatMap(([file, numbers]) => {
    const { path, problem, lines = {} } = data.files[file - 1];
    const users = data.versions.filter((_, v) => [...numbers].some((line) => tallies.get(`${file}:${line}`)?.total[v]));
    const heading = [path, editedFiles()[file] && users.length ? `, as in ${users.map((version) => version.name).join(" and ")}` : "", problem ? `: ${problem}` : ""].join("");
    // The page has the lines round those with code; take each such stretch.
    for (const line of [...numbers]) {
      for (const step of [-1, 1]) {
        for (let at = line + step; at in lines && !numbers.has(at) && Math.abs(at - line) <= LISTING.linesAround; at += step) numbers.add(at);
      }
    }
    return [...numbers].sort((a, b) => a - b).map((line, i) => {
      const key = `${file}:${line}`;
      return { key, line: key, tally: tallies.get(key) ?? emptyTally(), label: String(line), text: lines[line] ?? "",
        place: `${baseName(path)}:${line}`, heading: i ? "" : heading, inner: inner.get(key) };
    });
  });
}

/** @param {Instruction[]} instructions @param {Map<string, Tally>} tallies @param {(key: string) => void} jump @returns {Entry[]} */
function assemblyEntries(instructions, tallies, jump) {
  const none = emptyTally();
  return instructions.map(({ number, address, target, text, line, heading }) => ({
    key: String(number), line: line.startsWith("0:") ? String(number) : line, tally: tallies.get(String(number)) ?? none, label: address, heading,
    text: (!target ? "  " : target <= number ? "↑ " : "↓ ") + (text || "(its code was not kept)"), keys: target ? { Enter: () => jump(String(target)) } : {},
  }));
}

/**
 * The row that `state.line` names as "FILE:LINE", or else the hottest: by its total if that is
 * "total", or if the function has no samples of its own.
 * @param {Entry[]} entries
 */
function openingEntry(entries) {
  const weighed = (/** @type {Entry} */ { tally }) => [...state.line === "total" ? [] : [tally.self[state.version]], tally.total[state.version], ...tally.total];
  const named = entries.flatMap((entry) => [entry, ...entry.inner ?? []]).filter((entry) => entry.place && entry.place === state.line);
  return (named.length ? named : entries).reduce((best, entry) => {
    const [own, other] = [weighed(entry), weighed(best)];
    return (own.map((weight, i) => weight - other[i]).find(Boolean) ?? 0) > 0 ? entry : best;
  });
}

/** @param {HTMLElement} view @param {number} func */
function showCode(view, func) {
  const { instructions, tallies, own } = tallyCode(func);
  if (!instructions.length) {
    view.append(note(!functionTotals().some((totals) => totals[func]) ? "This function has no samples here. Esc shows everything."
      : fullName(func) ? "This function's code is not in the page, which has room for the heaviest only. See sepctl annotate."
        : "This code has neither a name nor bounds, so it cannot be listed."));
    return;
  }
  /** @param {string} line @param {HTMLElement | null} from the pane that is left where it is */
  const light = (line, from) => {
    for (const row of view.querySelectorAll(".chosen")) row.classList.remove("chosen");
    for (const { element, reveal } of panes) {
      const heaviest = element === from ? null : findKeyed(element, reveal((entry) => entry.line === line)?.key);
      for (const row of element.querySelectorAll(`[data-line="${line}"]:not(.inner)`)) row.classList.add("chosen");
      if (!heaviest) continue;
      makeTabStop(heaviest);
      element.scrollTop = heaviest.offsetTop - element.clientHeight / 2;
    }
  };
  const jump = (/** @type {string} */ key) => findKeyed(view, panes[1].reveal((entry) => entry.key === key)?.key)?.focus();
  const [source, assembly] = [sourceEntries(instructions, tallies), assemblyEntries(instructions, tallies, jump)];
  const ownLines = source.filter((entry) => own.has(entry.key));
  const opening = openingEntry(ownLines.length ? ownLines : assembly);
  if (opening.key.includes(">") && !memory().focus) memory().open.add(opening.line);
  const { c } = functionKeys(func);
  /** @type {Pane[]} */
  const panes = [makePane(source, ["#Line", "Source"], { c, ArrowRight: () => focusRows(panes[1].element) }, light),
    makePane(assembly, ["#Address", "Assembly"], { c, ArrowLeft: () => focusRows(panes[0].element) }, light)];
  if (!source.length) panes[0].element.replaceChildren(note("It has no source lines. Build with -g, or install its debug information and run sepctl resolve."));
  view.append(make("div", { className: "panes" }, ...panes.map((pane) => pane.element)),
    hint(`Total adds what is called or inlined from a row.${hasRawCounts() ? " Raw is before skid correction; ~ marks blame that is shared, and ? blame that is doubtful." : ""}`));
  light(opening.line, null);
  if (opening.key.includes(">")) memory().focus ||= opening.key;
}

/** @param {HTMLElement} view */
function showSource(view) {
  if (assemblyBytes) showFunction(view, (func) => showCode(view, func));
  else view.append("Opening...");
}
