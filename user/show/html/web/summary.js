// The first view, and heap use over time.

/** @param {string} title @param {[string, string | number | undefined][]} facts */
function factList(title, facts) {
  return make("div", {}, make("h2", {}, title), make("dl", {}, ...facts.filter(([, value]) => value !== undefined && value !== "")
    .flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))])));
}

function idleNote() {
  return hasIdleThreads && idleChoice() === "hide" ? note("The time in which idle threads slept is set apart. Idle waits, above, brings it back.") : "";
}

/** @param {HTMLElement} view */
function showSummary(view) {
  const { name, command, runs, account } = data.versions[state.version];
  const [first] = account.recordings;
  const duration = account.recordings.reduce((sum, facts) => sum + Number(facts.duration ?? 0), 0) / runs;
  const ofRuns = runs > 1 ? ` of ${runs} runs` : "";
  /** @type {[string, string][]} */
  const totals = events.map((event, e) => [event.name,
    `${weightText(wholeWeight(state.version, e), event.unit) || 0} in ${countText(wholeCount(state.version, e)) || 0} ${event.counted}${ofRuns}`]);
  const [warnings, minor] = ["warning", "minor"].map((rank) => account.notes.filter((each) => each.rank === rank));
  const usual = account.notes.filter((each) => !warnings.includes(each) && !minor.includes(each));
  const notes = (/** @type {Account["notes"]} */ list) => list.map((each) => note(each.text));
  view.append(...notes(warnings), bar(make("h2", {}, "Hotspots"), hint(versionsHint())), hotspotTable("function", 10), idleNote(), make("div", { className: "facts" },
    factList(runs > 1 ? "Totals, for an average run" : "Totals", totals),
    factList(severalVersions ? name : "The run", [
      ["Command", command], ["Date", first.date], ["Duration", duration ? weightText(duration, "nanoseconds") + (ofRuns && `, the mean${ofRuns}`) : ""],
      ["Host", first.host], ["Processor", first.cpu], ["Kernel", first.kernel],
    ]),
    factList("Quality", [
      ["Source", account.source], ["Attribution", account.attribution],
      ["Lost samples", account.lost], ["Stacks", first.stacks ? `${first.stacks}; ${account.cut_stacks} cut` : account.source === "heap" ? "" : "not recorded (-g)"],
      ["Complete", account.complete ? "yes" : "no"],
      ["This page", data.sourceFiles ? `embeds source from ${data.sourceFiles} file(s), and machine code` : "embeds machine code, but no source"],
    ])), make("h2", {}, usual.length ? "Notes" : ""), ...notes(usual),
  minor.length ? make("details", {}, make("summary", { className: "faint" }, `Minor notes (${minor.length})`), ...notes(minor)) : "");
}

/** The most bytes that were live in each slice of the range, in the chosen lane of a run. @param {number} run */
function liveBytes(run) {
  const { levelRun, levelKey, levelValue, levelSlice } = packed;
  const [key, value] = state.lane < 0 ? [data.wholeHeap, 0] : [keyNamed(state.lanes)?.number, state.lane];
  const live = new Float64Array(data.slices + 1);
  let [filled, after] = [0, 0];
  levelRun.forEach((own, i) => {
    if (own !== run || levelKey[i] !== key || levelValue[i] !== value) return;
    live.fill(after, filled, filled = levelSlice[i] + 1);
    live[levelSlice[i]] = Math.max(after, wide.levelMost[i]);
    after = wide.levelAfter[i];
  });
  return live.fill(after, filled).subarray(state.from + 1, state.to + 1);
}

/** @param {HTMLElement} view */
function showHeap(view) {
  const [height, left] = [200, TIMELINE.gutter - 14];
  const { name, firstRun, runs } = data.versions[state.version];
  const series = Array.from({ length: runs }, (_, n) => liveBytes(firstRun + n));
  const highest = series[0].map((_, i) => Math.max(...series.map((live) => live[i])));
  const peak = Math.max(...highest);
  const canvas = make("canvas");
  view.append(make("h2", {}, `Live bytes over time${severalVersions ? ` in ${runs > 1 ? `the ${runs} runs of ` : ""}${name}` : ""}: at most ${weightText(peak, "bytes") || 0}`),
    canvas, bar(make("h2", {}, `Where: ${currentEvent().name}`), hint(versionsHint())), hotspotTable("line,function", 10));
  const pen = beginDrawing(canvas, height);
  const step = (canvas.clientWidth - left) / highest.length;
  const heightOf = (/** @type {number} */ bytes) => height - (height - 10) * bytes / (peak || 1);
  pen.fillStyle = pen.strokeStyle = `rgb(${colour("--heat")} / ${Math.max(1 / runs, 0.2)})`;
  for (const live of series) {
    pen.beginPath();
    pen.moveTo(left, height);
    live.forEach((bytes, i) => [i, i + 1].forEach((edge) => pen.lineTo(left + edge * step, heightOf(bytes))));
    pen.lineTo(canvas.clientWidth, height);
    pen.fill();
    pen.stroke();
  }
  pen.fillStyle = colour("--faint");
  for (const part of peak ? [0.25, 0.5, 0.75, 1] : []) {
    pen.fillText(weightText(peak * part, "bytes"), left - 70, heightOf(peak * part));
    pen.fillRect(left - 6, heightOf(peak * part), canvas.clientWidth, 0.5);
  }
  canvas.onmousemove = (event) => {
    const at = Math.floor((event.offsetX - left) / step);
    showTip(event, at in highest ? `${weightText(highest[at], "bytes") || 0} at ${secondsText(timeAt(state.from + at)) || 0} s` : "");
  };
  canvas.onmouseleave = (event) => showTip(event, "");
}
