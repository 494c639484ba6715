// The sortable table, with a column for each version.

/** @typedef {{name: string, aside: string, func: number, weights: number[], count: number}} Row */

const GROUPINGS = [...data.siteKeys, ...data.trackKeys];

/** How each grouping knows a site, and what it calls the row. */
const siteGroupings = /** @type {Record<string, (site: number) => number>} */ ({
  function: (site) => tree.real[packed.siteNode[site]],
  inlined: (site) => packed.nodeFunction[packed.siteNode[site]],
  module: (site) => tree.real[packed.siteNode[site]],
  file: (site) => packed.lineFile[packed.siteLine[site]],
  line: (site) => packed.siteLine[site],
});

/** @param {string} by @param {number} site */
function describeSite(by, site) {
  const func = siteGroupings[by === "inlined" ? by : "function"](site);
  const path = data.paths[packed.lineFile[packed.siteLine[site]]] || "[unknown]";
  const line = packed.lineNumber[packed.siteLine[site]];
  if (by === "module") return { name: data.functions[func][1], aside: "", func: -1 };
  if (by === "file") return { name: path, aside: "", func: -1 };
  if (by === "line") return line ? { name: `${path}:${line}`, aside: functionName(func), func } : { name: path, aside: "", func: -1 };
  return { name: functionName(func), aside: functionModule(func), func };
}

/** @param {string} by */
function groupRows(by) {
  /** @type {Map<string | number, Row>} */
  const rows = new Map();
  /** @param {string | number} key @param {Omit<Row, "weights" | "count">} label */
  const rowFor = (key, label) => {
    if (!rows.has(key)) rows.set(key, { ...label, weights: data.versions.map(() => 0), count: 0 });
    return /** @type {Row} */ (rows.get(key));
  };
  /** @type {Map<number, Row>} */
  const known = new Map();
  if (!data.siteKeys.includes(by)) {
    sums.versions.forEach((version, v) => data.tracks.forEach((track, t) => {
      if (!version.tracks[t]) return;
      const name = trackName(by, track);
      const row = rowFor(name, { name, aside: by === "thread" ? track.process : "", func: -1 });
      row.weights[v] += version.tracks[t];
      row.count += version.trackCounts[t];
    }));
    return [...rows.values()];
  }
  forEachSite((site, version) => {
    const key = siteGroupings[by](site);
    let row = known.get(key);
    if (!row) {
      const label = describeSite(by, site);
      known.set(key, row = rowFor(by === "module" ? label.name : key, label));
    }
    row.weights[version] += sums.siteWeights[site];
    row.count += sums.siteCounts[site];
  });
  return [...rows.values()];
}

/** @typedef {{heading: string, value: (row: Row) => number | string, cell: (row: Row) => HTMLElement}} TableColumn */

/** @param {string} by */
function tableColumns(by) {
  const many = data.versions.length > 1;
  const { unit, event } = currentEvent();
  /** @type {TableColumn[]} */
  const columns = sums.versions.flatMap((version, v) => {
    const value = (/** @type {Row} */ row) => row.weights[v];
    return [
      { heading: `#${many ? baseName(data.versions[v].name).slice(0, 30) : "Self"}`, value, cell: (row) => shareCell(row.weights[v], version.whole) },
      { heading: `#${event}`, value, cell: (row) => numberCell(weightText(row.weights[v], unit)) },
    ];
  });
  if (!many && (by === "function" || by === "inlined")) {
    const totals = functionTotals(sums.versions[0]);
    columns.push({ heading: "#With callees", value: (row) => totals[row.func], cell: (row) => shareCell(totals[row.func], sums.versions[0].whole) });
  }
  return columns.concat(
    { heading: "#Samples", value: (row) => row.count, cell: (row) => numberCell(row.count.toLocaleString("en")) },
    { heading: by[0].toUpperCase() + by.slice(1), value: (row) => row.name, cell: (row) => textCell(row.name) },
    { heading: "", value: (row) => row.aside, cell: (row) => textCell(row.aside, "aside") });
}

/** What the keys do on a row that stands for a function. @param {number} func @returns {Record<string, () => void>} */
function functionKeys(func) {
  return func < 0 ? {} : { s: () => go({ view: "source", func }), c: () => go({ view: "callers", func }) };
}

/** @param {string} by @param {number} limit @param {boolean} interactive */
function hotspotTable(by, limit, interactive) {
  const columns = tableColumns(by);
  const { table, body, cells } = makeTable(columns.map((column) => column.heading));
  const sort = interactive && columns[state.sort] ? state.sort : 0;
  const sign = interactive && state.ascending ? 1 : -1;
  const { value } = columns[sort];
  const rows = groupRows(by).filter((row) => !interactive || matchesSearch(`${row.name} ${row.aside}`))
    .sort((a, b) => sign * (Number(value(a) > value(b)) - Number(value(a) < value(b))));
  if (interactive) {
    cells[sort].ariaSort = sign > 0 ? "ascending" : "descending";
    cells.forEach((cell, i) => {
      const choose = () => go({ sort: i, ascending: Number(i === sort ? sign < 0 : i >= columns.length - 2) });
      Object.assign(cell, { tabIndex: 0, onclick: choose, onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && choose() });
    });
  }
  const showMore = () => {
    for (const row of rows.splice(0, limit)) {
      const keys = functionKeys(row.func);
      body.append(activeRow(columns.map((column) => column.cell(row)), { ...keys, Enter: keys.s }));
    }
    more.hidden = !interactive || !rows.length;
    more.textContent = `${rows.length.toLocaleString("en")} more rows`;
  };
  const more = make("button", { onclick: showMore });
  showMore();
  return make("div", {}, table, more);
}

/** @param {HTMLElement} view */
function showTable(view) {
  const by = GROUPINGS.includes(state.by) ? state.by : "function";
  const holder = make("div");
  const redraw = () => holder.replaceChildren(hotspotTable(by, 60, true));
  view.append(make("div", { className: "bar" },
    chooser("Group by", GROUPINGS, GROUPINGS.indexOf(by), (i) => go({ by: GROUPINGS[i], sort: 0, ascending: 0 })),
    searchBox(redraw), make("span", { className: "faint" }, "Enter: source. c: callers and callees.")), holder);
  redraw();
}
