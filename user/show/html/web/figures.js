// The columns of figures that every table begins with.

/**
 * `value` is what the rows are sorted by.
 * @template Row
 * @typedef {{id: string, heading: string, value: (row: Row) => number | string, cell: (row: Row) => HTMLElement}} TableColumn
 */

/** The version that is set against the first: the chosen one, or the last if that is the first. */
function changedVersion() {
  return state.version || data.versions.length - 1;
}

/** @param {number} before @param {number} after */
function changeCell(before, after) {
  const percent = 100 * (after / before - 1);
  const text = !before ? after ? "new" : "" : !after ? "gone" : percent >= 9900 ? "over 100x"
    : `${percent < 0 ? "" : "+"}${percent.toFixed(Math.abs(percent) < 99.95 ? 1 : 0)}%`;
  return numberCell(text);
}

/**
 * A share and a weight; of several versions, each one's weight, the change, and the chosen one's share.
 * @template Row
 * @param {string} share its heading
 * @param {(row: Row, version: number) => number} weight
 * @param {(row: Row) => number} [eventOf]
 * @returns {TableColumn<Row>[]}
 */
function weightColumns(share, weight, eventOf) {
  const eventAt = eventOf ?? (() => state.event);
  const text = (/** @type {Row} */ row, /** @type {number} */ v) => weightText(weight(row, v), events[eventAt(row)].unit);
  const value = (/** @type {Row} */ row) => weight(row, state.version);
  const whole = (/** @type {Row} */ row, v = state.version) => wholeWeight(v, eventAt(row));
  if (!severalVersions) {
    return [{ id: "share", heading: `#${share}`, value, cell: (row) => shareCell(value(row), whole(row)) },
      { id: "weight", heading: `#${eventOf ? "Weight" : currentEvent().name}`, value, cell: (row) => numberCell(text(row, 0)) }];
  }
  const later = changedVersion();
  return [
    ...data.versions.map(({ name }, v) => ({
      id: `version ${v}`, heading: `#${name}`, value: (/** @type {Row} */ row) => weight(row, v),
      cell: (/** @type {Row} */ row) => shareCell(weight(row, v), Math.max(...data.versions.map((_, each) => whole(row, each))), text(row, v)),
    })),
    { id: "change", heading: "#Change", value: (row) => weight(row, later) - weight(row, 0), cell: (row) => changeCell(weight(row, 0), weight(row, later)) },
    { id: "share", heading: `#${share}`, value, cell: (row) => numberCell(percentText(value(row), whole(row))) },
  ];
}

/** For rows that have a weight for each version. @template {{weights: number[]}} Row @param {string} share @returns {TableColumn<Row>[]} */
function rowWeightColumns(share) {
  return weightColumns(share, (row, version) => row.weights[version]);
}

/** So that what is new and what is gone both come early. @param {{weights: number[]}} a @param {{weights: number[]}} b */
function heaviestFirst(a, b) {
  return Math.max(...b.weights) - Math.max(...a.weights);
}

/** What the figures of several versions are. */
function versionsHint() {
  if (!severalVersions) return "";
  const { name, runs } = data.versions[state.version];
  const per = data.comparisons[0]?.per;
  return `${runs > 1 ? "Weights are means of whole runs. " : ""}${per ? `Runs may differ in their work: Comparison is for one ${per}. ` : ""}Change is from ${data.versions[0].name} to ${
    data.versions[changedVersion()].name}; shares and counts are of ${runs > 1 ? `the ${runs} runs of ` : ""}${name}. `;
}

/** A function's name and its module. @param {number} func @param {string} [suffix] */
function functionCells(func, suffix = "") {
  return [textCell(data.functions[func][0] + suffix, describeFunction(func)), textCell(functionModule(func), data.functions[func][1], "aside")];
}

/** Why there is nothing to show of some versions, or "". @param {number[]} versions */
function emptyReason(versions = [...data.versions.keys()]) {
  if (versions.some((version) => wholeCount(version) || wholeWeight(version))) return "";
  const limits = [state.from || state.to < data.slices ? "range" : "", state.lane < 0 ? "" : "lane"].filter(Boolean);
  const whose = severalVersions && versions.length === 1 ? data.versions[versions[0]].name : "This page";
  if (!events.length) return data.versions[0].account.notes.find((each) => each.topic === "filter")?.text ?? "The recording has no samples.";
  return `${whose} has nothing of ${currentEvent().name}${limits.length ? ` in the chosen ${limits.join(" and ")}. Esc shows everything` : ""}.${
    hasIdleThreads && idleChoice() !== "show" ? " See also Idle waits, above." : ""}`;
}

/** Says so if there are no callers to show. */
function stacksNote() {
  const { source, recordings } = data.versions[state.version].account;
  return recordings[0].stacks || source === "heap" ? "" : note("This was recorded without call stacks, so only inlined calls are known. Record with -g.");
}
