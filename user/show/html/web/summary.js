// The first view, the comparison of a bench, and heap use over time.

/** @param {[string, string | number | undefined][]} facts */
function factList(facts) {
  return make("dl", {}, ...facts.filter(([, value]) => value !== undefined && value !== "")
    .flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))]));
}

/** @param {{text: string}[]} notes */
function noteList(notes) {
  return notes.map((note) => make("p", { className: "note" }, note.text));
}

/** @param {HTMLElement} view */
function showSummary(view) {
  const { account } = data;
  const [first] = account.recordings;
  const { whole, count } = sums.versions[currentVersion()];
  view.append(make("h2", {}, "Hotspots"), hotspotTable("function", 10, false), make("div", { className: "halves" },
    make("div", {}, make("h2", {}, "The run"), factList([
      ["Command", first.command], ["Date", first.date], ["Duration", weightText(Number(first.duration), "nanoseconds")],
      ["Host", first.host], ["Processor", first.cpu], ["Kernel", first.kernel],
      ["Recordings", account.recordings.length > 1 ? account.recordings.length : ""],
    ])),
    make("div", {}, make("h2", {}, "Quality"), factList([
      ["Source", account.source], ["Attribution", account.attribution],
      [currentEvent().event, `${weightText(whole, currentEvent().unit) || 0} in ${count.toLocaleString("en")} samples`],
      ["Lost samples", account.lost], ["Stacks", first.stacks ? `${first.stacks}; ${account.cut_stacks} cut` : "not recorded (-g)"],
      ["Complete", account.complete ? "yes" : "no"],
      ["This page", data.sourceFiles ? `embeds source from ${data.sourceFiles} file(s), and machine code` : "embeds machine code, but no source"],
    ]))), make("h2", {}, account.notes.length ? "Notes" : ""), ...noteList(account.notes));
}

/** @param {Change} change @param {number} reach the percentage at each edge */
function intervalCell(change, reach) {
  const cell = make("td", { className: "interval" });
  const place = (/** @type {number} */ percent) => 50 + 48 * Math.max(-1, Math.min(1, percent / reach));
  if (change.low !== null && change.high !== null) {
    Object.assign(cell.appendChild(make("span")).style,
      { left: `${place(change.low)}%`, width: `${place(change.high) - place(change.low)}%` });
  }
  if (change.change_percent !== null) {
    cell.appendChild(make("span", { className: "estimate" })).style.left = `${place(change.change_percent)}%`;
  }
  return cell;
}

/** @param {Change} change */
function verdictText(change) {
  const ofBytes = change.unit === "bytes" && (change.verdict === "faster" || change.verdict === "slower");
  const word = ofBytes ? (change.verdict === "faster" ? "less" : "more") : change.verdict;
  return change.remark ? `${word} (${change.remark})` : word;
}

/** @param {Comparison} comparison @param {string | undefined} benchmark */
function comparisonTable(comparison, benchmark) {
  const changes = [...comparison.totals, ...comparison.rows.filter((row) => row.event === currentEvent().event &&
    (row.low !== null || comparison.totals[0].low === null))].filter((change) => change.benchmark === benchmark);
  const decided = changes.filter((change) => change.verdict !== "inconclusive");
  const reach = Math.min(200, Math.ceil(Math.max(5, ...(decided.length ? decided : changes)
    .flatMap((change) => [change.low, change.high, change.change_percent]).map((percent) => Math.abs(percent ?? 0)))));
  const signed = (/** @type {number | null} */ percent) => percent === null ? "" : `${percent > 0 ? "+" : ""}${percent.toFixed(1)}%`;
  const { table, body } = makeTable(["Function", "#Base", "#New", "#Change",
    `${comparison.confidence_percent}% interval, from -${reach}% to +${reach}%`, "", "Verdict"]);
  body.append(...changes.map((change) => make("tr", { className: change.verdict === "inconclusive" ? "faint" : change.verdict },
    textCell("function" in change ? change.function ?? "[unknown]" : `Total: ${change.event}`),
    numberCell(weightText(change.base, change.unit)), numberCell(weightText(change.new, change.unit)),
    numberCell(change.base && change.new ? signed(change.change_percent) : change.new ? "new" : change.base ? "gone" : ""),
    intervalCell(change, reach),
    numberCell(change.low === null || !change.base || !change.new ? "" : `${signed(change.low)} to ${signed(change.high)}`), textCell(verdictText(change)))));
  return table;
}

/** @param {HTMLElement} view */
function showComparison(view) {
  for (const comparison of data.comparisons) {
    view.append(make("h2", {}, `${comparison.new.command} against ${comparison.base.command}`));
    for (const benchmark of new Set(comparison.totals.map((total) => total.benchmark))) {
      if (comparison.per) view.append(make("h3", {}, benchmark ? `${benchmark}, for one ${comparison.per}` : `For one ${comparison.per}`));
      view.append(comparisonTable(comparison, benchmark));
    }
    view.append(...noteList(comparison.warnings));
  }
  view.append(make("p", { className: "faint" }, "Verdicts are of whole runs, whatever range is chosen above. Functions with too few samples for an interval are left out."));
}

/** @param {HTMLElement} view */
function showHeap(view) {
  const [height, left] = [260, TIMELINE.gutter - 14];
  const shown = data.heap.filter(([time]) => time >= timeAt(state.from) && time < timeAt(state.to));
  const peak = Math.max(0, ...shown.map(([, live]) => live));
  const canvas = make("canvas");
  view.append(make("h2", {}, `Live bytes over time: at most ${weightText(peak, "bytes") || 0}`), canvas);
  const pen = beginDrawing(canvas, height);
  const step = (canvas.clientWidth - left) / shown.length;
  pen.fillStyle = `rgb(${colour("--heat")})`;
  shown.forEach(([, live], i) => pen.fillRect(left + i * step, height, step + 0.5, -(height - 10) * live / peak));
  pen.fillStyle = colour("--faint");
  for (const part of [0.25, 0.5, 0.75, 1]) {
    pen.fillText(weightText(peak * part, "bytes"), left - 70, height - (height - 10) * part);
    pen.fillRect(left - 6, height - (height - 10) * part, canvas.clientWidth, 0.5);
  }
  canvas.onmousemove = (event) => {
    const point = shown[Math.floor((event.offsetX - left) / step)];
    showTip(event, point ? `${weightText(point[1], "bytes") || 0} at ${weightText(point[0], "nanoseconds") || 0}` : "");
  };
  canvas.onmouseleave = (event) => showTip(event, "");
  view.append(make("h2", {}, currentEvent().event), hotspotTable("line", 10, false));
}
