// The sortable table, by one or two of the report's keys.

const ROWS_A_PAGE = 60;

/** Stacks that read the same are one, whatever was inlined or has no name. */
const stackOfNode = lazily(() => {
  const { nodeCaller, nodeFunction } = packed;
  const names = new Map();
  const nameOf = data.functions.map(([, module], func) => fullName(func) ? func : names.set(module, names.get(module) ?? func).get(module));
  const known = new Map();
  const stacks = new Uint32Array(nodeCaller.length);
  for (let node = 1; node < stacks.length; node++) {
    const key = stacks[nodeCaller[node]] * nameOf.length + nameOf[nodeFunction[node]];
    stacks[node] = known.get(key) ?? node;
    known.set(key, stacks[node]);
  }
  return stacks;
});

/** A key's value for each track, or else for each site. @param {Key} key */
function valuesOf(key) {
  const column = packed[`by ${key.name}`];
  if (key.of === "track") return column;
  if (key.of === "place") return packed.sitePlace.map((place) => column[place]);
  if (key.of === "column") return packed.siteColumn.map((each) => eventOfColumn[each]);
  if (key.name === "function") return packed.siteFunction;
  const ofNode = key.name === "stack" ? stackOfNode() : packed.nodeFunction;
  return packed.siteNode.map((node) => ofNode[node]);
}

/**
 * Rows are numbers. Each has a value for each key, and a slot for each series.
 * @typedef {{keys: Key[], values: number[][], sum: () => Sums}} Grouping
 * @param {string} by
 * @returns {Grouping}
 */
function makeGrouping(by) {
  const keys = by.split(",").slice(0, 2).flatMap((name) => keyNamed(name) ?? []);
  const ofTracks = keys.filter((key) => key.of === "track").length;
  const isMixed = ofTracks > 0 && ofTracks < keys.length;
  const [first, second] = keys.map((key) => {
    const values = valuesOf(key);
    return isMixed ? (key.of === "track" ? packed.tickTrack : packed.tickSite).map((row) => values[row]) : values;
  });
  const columns = isMixed ? packed.tickSite.map((site) => packed.siteColumn[site]) : ofTracks ? packed.trackColumn : packed.siteColumn;
  const width = second ? second.reduce((most, value) => Math.max(most, value), 0) + 1 : 1;
  /** @type {number[][]} */
  const values = [[], []];
  const rows = new Map();
  const slots = columns.map((column, i) => {
    const both = second ? first[i] * width + second[i] : first[i];
    let row = rows.get(both);
    if (row === undefined) {
      rows.set(both, row = rows.size);
      values[0].push(first[i]);
      if (second) values[1].push(second[i]);
    }
    return row * SERIES + seriesOfColumn[column];
  });
  const size = rows.size * SERIES;
  return { keys, values, sum: cached(filterInputs, () => isMixed ? sumTicks(slots, size) : foldSums(ofTracks ? trackSums() : siteSums(), slots, size)) };
}

/** @type {Map<string, Grouping>} the last few */
const groupings = new Map();

/** @param {string} by */
function groupingBy(by) {
  const grouping = groupings.get(by) ?? makeGrouping(by);
  if (groupings.size > 2) groupings.clear();
  groupings.set(by, grouping);
  return grouping;
}

/** A frame with no name stands for any such in its module. @param {number} node @param {(func: number) => string} nameOf */
function stackNames(node, nameOf) {
  const names = [];
  for (; node; node = packed.nodeCaller[node]) {
    const func = packed.nodeFunction[node];
    names.push(fullName(func) ? nameOf(func) : `[${functionModule(func).replace(/^\[|\]$/g, "")}]`);
  }
  return names.reverse();
}

/** In full. @param {Key} key @param {number} value */
function describeValue(key, value) {
  if (key.name === "stack") return stackNames(value, fullName).join(";");
  return key.of === "node" ? describeFunction(value) : key.of === "column" ? events[value].name : valueText(key, value, true);
}

/** @param {Key} key @param {number} value */
function valueLabel(key, value) {
  if (key.name !== "stack") return key.of === "node" ? data.functions[value][0] : key.of === "column" ? events[value].name : valueText(key, value);
  const names = stackNames(value, functionName);
  return [...names.length > 6 ? [`(${names.length - 6} more)`] : [], ...names.slice(-6)].join(" › ");
}

/** Events that tell more about the same samples, or a few others, have a column each. */
function otherEvents() {
  const isTimed = events.some((event) => event.kind === "wall");
  const others = [...events.keys()].filter((e) => e !== state.event && events[e].name !== "freed" && !(isTimed && events[e].kind === "sampled"));
  return severalVersions || others.length > 4 ? [] : others;
}

/** @param {Grouping} grouping @param {(row: number) => number} eventOf @returns {TableColumn<number>[]} */
function figureColumns({ keys, values, sum }, eventOf) {
  const { weights, counts } = sum();
  const byEvent = keys.some((key) => key.of === "column");
  const slot = (/** @type {number} */ row, e = eventOf(row), v = state.version) => row * SERIES + seriesOf(e, v);
  const weight = (/** @type {number} */ row, v = state.version) => weights[slot(row, eventOf(row), v)] / data.versions[v].runs;
  const columns = weightColumns("Share", weight, byEvent ? eventOf : undefined);
  const add = (/** @type {string} */ heading, /** @type {(row: number) => number} */ value, /** @type {(value: number) => string} */ text, className = "") =>
    columns.push({ id: heading, heading: `#${heading}`, value, cell: (row) => numberCell(text(value(row)), className) });
  const error = (/** @type {number} */ row) => {
    const percent = 100 * weight(row) / wholeWeight(state.version, eventOf(row));
    return events[eventOf(row)].kind === "sampled" ? 1.96 * Math.sqrt(percent * Math.max(100 - percent, 0) / wholeCount(state.version, eventOf(row))) : 0;
  };
  const { kind, counted } = currentEvent();
  if (kind === "sampled") add("±", error, (points) => points ? points.toFixed(1) : "", "faint");
  add(byEvent ? "Count" : counted[0].toUpperCase() + counted.slice(1), (row) => counts[slot(row)], countText);
  if (keys.length === 1 && keys[0].of === "node" && keys[0].name !== "stack") {
    const totals = functionTotals()[state.version];
    add("Total", (row) => totals[values[0][row]], (total) => percentText(total, wholeWeight()));
  }
  for (const e of byEvent ? [] : otherEvents()) {
    const { name, unit } = events[e];
    // Temporary blocks cost by their number, whatever their size.
    if (name === "temporary") add(name, (row) => counts[slot(row, e)], countText);
    else add(name, (row) => weights[slot(row, e)], (own) => weightText(own, unit));
  }
  return columns;
}

/** @param {Grouping} grouping @returns {TableColumn<number>[]} */
function nameColumns({ keys, values }) {
  return keys.flatMap((key, n) => {
    const label = (/** @type {number} */ row) => valueLabel(key, values[n][row]);
    /** @type {TableColumn<number>[]} */
    const columns = [{ id: key.name, heading: key.name[0].toUpperCase() + key.name.slice(1), value: label,
      cell: (row) => textCell(label(row), describeValue(key, values[n][row])) }];
    if (key.of === "node" && key.name !== "stack" && !keys.some((other) => other.name === "module")) {
      columns.push({ id: `${key.name}'s module`, heading: "Module", value: (row) => functionModule(values[n][row]), cell: (row) => functionCells(values[n][row])[1] });
    }
    return columns;
  });
}

/** Enter leads to a function's source, into a lane, or to the functions of any other row. @param {Grouping} grouping @param {number} row @returns {Keys} */
function rowKeys({ keys, values }, row) {
  const [named, line] = [(/** @type {Key} */ key) => key.of === "node", (/** @type {Key} */ key) => key.name === "line"].map((is) => keys.findIndex(is));
  const [[key], value] = [keys, values[0][row]];
  if (named >= 0) {
    const func = keys[named].name === "stack" ? packed.nodeFunction[values[named][row]] : values[named][row];
    const own = functionKeys(func, line < 0 ? "" : baseName(valueText(keys[line], values[line][row])));
    return { ...own, Enter: own.s };
  }
  const wanted = key.lanes ? { by: "function", lanes: key.name, lane: value, search: "" }
    : key.of === "column" ? { by: "function", event: value, search: "" } : { by: `${key.name},function`, search: describeValue(key, value) };
  return { Enter: () => go({ view: "table", sort: "", ascending: 0, ...wanted }) };
}

/** @param {Grouping} grouping @param {number[]} rows */
function searchRows({ keys, values }, rows) {
  const functions = matchingFunctions();
  const matches = (/** @type {Key} */ key, /** @type {number} */ value) =>
    (key.of === "node" && key.name !== "stack" && functions[value]) || matchesSearch(describeValue(key, value));
  return rows.filter((row) => keys.some((key, n) => matches(key, values[n][row])));
}

/** @param {TableColumn<number>[]} columns @param {HTMLElement[]} cells @param {number} firstName */
function offerSorting(columns, cells, firstName) {
  columns.forEach(({ id }, i) => {
    const choose = () => go({ sort: id, ascending: Number(id === state.sort ? !state.ascending : i >= firstName) });
    if (id === state.sort) cells[i].ariaSort = state.ascending ? "ascending" : "descending";
    Object.assign(keyed(`sort ${id}`, cells[i]), { tabIndex: 0, onclick: choose, onkeydown: (/** @type {KeyboardEvent} */ event) => { if (event.key === "Enter") choose(); } });
  });
}

/** @param {string} by @param {number} [limit] without one, it can be searched and sorted */
function hotspotTable(by, limit) {
  const grouping = groupingBy(by);
  const { keys, values } = grouping;
  const { weights, counts } = grouping.sum();
  const eventValues = values[keys.findIndex((key) => key.of === "column")];
  const eventOf = (/** @type {number} */ row) => eventValues ? eventValues[row] : state.event;
  const figures = figureColumns(grouping, eventOf);
  const columns = [...figures, ...nameColumns(grouping)];
  const { table, body, cells } = makeTable(columns.map((column) => column.heading));
  const sorted = limit ? undefined : columns.find((column) => column.id === state.sort);
  /** @type {(number | string)[]} */
  const ranks = new Array(values[0].length).fill(0);
  let rows = [];
  for (let row = 0; row < ranks.length; row++) {
    let heaviest = -1;
    for (let v = 0, slot = row * SERIES + seriesOf(eventOf(row), 0); v < data.versions.length; v++, slot++) {
      if (counts[slot] || weights[slot]) heaviest = Math.max(heaviest, weights[slot] / data.versions[v].runs);
    }
    if (heaviest < 0) continue;
    ranks[row] = sorted ? sorted.value(row) : heaviest;
    rows.push(row);
  }
  if (!limit && state.search) rows = searchRows(grouping, rows);
  const sign = sorted && state.ascending ? 1 : -1;
  rows.sort((a, b) => (sorted ? 0 : eventOf(a) - eventOf(b)) || sign * (Number(ranks[a] > ranks[b]) - Number(ranks[a] < ranks[b])));
  if (!limit) offerSorting(columns, cells, figures.length);
  const [shown, more] = limit ? [rows.slice(0, limit), []] : paged("table", rows, ROWS_A_PAGE);
  for (const row of shown) body.append(activeRow(`row ${row}`, columns.map((column) => column.cell(row)), rowKeys(grouping, row)));
  body.append(...more);
  return rows.length ? table : note(emptyReason() || "No row matches the search. Esc clears it.");
}

/** @param {HTMLElement} view */
function showTable(view) {
  const names = data.keys.map((key) => key.name);
  const [first, second] = state.by.split(",");
  const others = ["nothing", ...names.filter((name) => name !== first)];
  const group = (/** @type {string[]} */ ...by) => go({ by: [...new Set(by)].filter(keyNamed).join(), sort: "", ascending: 0 });
  const holder = make("div");
  const redraw = () => holder.replaceChildren(hotspotTable(state.by));
  const isPosition = (/** @type {string} */ name) => name === "line" || name === "address";
  view.append(bar(
    chooser("Group by", names, names.indexOf(first), (i) => group(names[i], isPosition(names[i]) ? "function" : "")),
    chooser("then", others, Math.max(others.indexOf(second), 0), (i) => group(first, others[i])),
    searchBox(redraw), hint(versionsHint() + (severalVersions && [first, second].some(isPosition) ? "Changed code has rows of its own in each version; Comparison follows lines through edits." : ""))), holder);
  redraw();
}
