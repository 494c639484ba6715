// What `sepctl compare` says: from the totals to a function, and on to its lines before and after.

const functionsByName = lazily(() => {
  /** @type {Map<string, number[]>} */
  const named = new Map();
  data.functions.forEach((_, func) => named.set(fullName(func), named.get(fullName(func)) ?? []).get(fullName(func))?.push(func));
  return named;
});

/** The page's function for a row, or 0. With three versions, a module may have more names here. @param {ChangedRow} row */
function functionOfRow(row) {
  return (row.function ? functionsByName().get(row.function) : [])?.find((func) => {
    const [, module, file] = data.functions[func];
    return (!row.file || `/${file}`.endsWith(`/${row.file}`)) && module.split(" -> ").includes(row.module.split(" -> ")[0]);
  }) ?? 0;
}

/** @param {Change} change @param {number} reach the percentage at each edge */
function intervalCell(change, reach) {
  const cell = make("td", { className: "interval" });
  const place = (/** @type {number} */ percent) => 50 + 46 * Math.max(-1, Math.min(1, percent / reach));
  if (!change.words[1]) return cell;
  Object.assign(cell.appendChild(make("span")).style,
    { left: `${place(change.low ?? 0)}%`, width: `${place(change.high ?? 0) - place(change.low ?? 0)}%` });
  cell.appendChild(make("span", { className: "estimate" })).style.left = `${place(change.change_percent ?? 0)}%`;
  return cell;
}

/** A line, as a diff shows it if it was edited. @param {ChangedRow} row */
function changedLineCell({ lines: [before, after] = [] }) {
  const texts = [before, after].map((line) => line ? `${baseName(line.file)}:${line.line}  ${line.text.trim()}` : "");
  const isEdited = !before || !after || before.text.trim() !== after.text.trim();
  const shown = isEdited ? texts.flatMap((text, side) => text ? [`${"-+"[side]} ${text}`] : []) : [texts[1]];
  return textCell(shown.join("\n") || "[no line]", shown.join("\n"), "name changed-line");
}

/** @param {Comparison} comparison @param {number} version @param {string | undefined} benchmark */
function comparisonTable(comparison, version, benchmark) {
  const { open } = memory();
  const { judged } = comparison;
  const list = `${version} ${benchmark} ${state.event}`;
  const isWanted = (/** @type {Change} */ change) => change.benchmark === benchmark && change.event === currentEvent().name;
  const totals = comparison.totals.filter((total) => total.benchmark === benchmark);
  const all = comparison.rows.filter(isWanted);
  // Those with too few samples for an interval come last, and wait to be asked for.
  const [rows, more] = paged(list, all, Math.min(Math.max(all.filter((row) => !judged || row.low !== null).length, 3), 20));
  const tested = [...totals, ...rows].filter((change) => change.words[1]);
  const decided = tested.filter((change) => change.verdict !== "inconclusive");
  const reach = Math.min(200, Math.ceil(Math.max(5, ...(decided.length ? decided : tested).flatMap((change) => [change.low, change.high]).map((percent) => Math.abs(percent ?? 0)))));
  const { table, body } = makeTable(["Function", `#${data.versions[0].name}`, `#${data.versions[version].name}`, "#Change",
    ...judged ? [`#-${reach}% to +${reach}%`, "#Interval", "Verdict"] : []]);
  const addRow = (/** @type {string} */ key, /** @type {HTMLElement} */ name, /** @type {Change} */ change, /** @type {Keys} */ keys) => {
    const [size, interval, verdict] = change.words;
    const row = activeRow(key, [name, numberCell(weightText(change.base, change.unit)), numberCell(weightText(change.new, change.unit)), numberCell(size),
      ...judged ? [intervalCell(change, reach), numberCell(interval), textCell(verdict, "", "verdict")] : []], keys);
    if (judged) row.className = change.verdict === "inconclusive" ? "faint" : change.verdict.replace(" ", "-");
    return body.appendChild(row);
  };
  for (const total of totals) addRow(`${list} total ${total.event}`, textCell(`Total: ${total.event}`), total, {});
  rows.forEach((row, n) => {
    const [key, func] = [`${list} ${n}`, functionOfRow(row)];
    const show = (/** @type {boolean} */ wanted) => {
      open[wanted ? "add" : "delete"](key);
      memory().touched = true;
      render();
    };
    if (!n && !memory().touched) open.add(key);
    const label = func ? data.functions[func][0] : row.function ? row.function + (row.file && `@${row.file}`) : `[${row.module}]`;
    const added = addRow(key, textCell(label, `${row.function ?? "[unknown]"}  in ${row.module}`, "name twig"), row,
      { ...functionKeys(func), Enter: () => show(!open.has(key)), ArrowRight: () => show(true), ArrowLeft: () => show(false) });
    added.setAttribute("aria-expanded", String(open.has(key)));
    if (!n) memory().focus ||= key;
    if (!open.has(key)) return;
    const lines = comparison.lines.filter((line) => isWanted(line) && line.function === row.function && line.module === row.module && line.file === row.file)
      .sort((a, b) => Math.abs(b.new - b.base) - Math.abs(a.new - a.base));
    const [shown, rest] = paged(key, lines, 5);
    shown.forEach((line, i) => {
      const [before, after] = line.lines ?? [];
      const at = after && line.new ? after : before;
      const source = () => func && go({ view: "source", func, version: at === after ? version : 0, line: at ? `${baseName(at.file)}:${at.line}` : "", search: "" });
      addRow(`${key} ${i}`, changedLineCell(line), line, { Enter: source, s: source, ArrowLeft: () => findKeyed(body, key)?.focus() }).classList.add("inner");
    });
    body.append(...lines.length ? rest : [wideRow(`${key} none`, `Its lines are not among the ${comparison.mostLines} in this page. See sepctl compare --by line.`, {})]);
  });
  body.append(...more);
  return make("div", {}, table, !all.length ? note(`No function is compared by ${currentEvent().name}.`)
    : all.length >= comparison.mostRows && !more.length ? note("The page holds no more functions. See sepctl compare --limit 0.") : "");
}

/** @param {HTMLElement} view */
function showComparison(view) {
  if (data.notCompared) view.append(note(data.notCompared));
  data.comparisons.forEach((comparison, i) => {
    const [base, later] = [0, i + 1].map((v) => [data.versions[v].name, data.versions[v].command].filter(Boolean).join(": "));
    const { judged, confidence, margin, per, totals, warnings, notes } = comparison;
    const ofRuns = [0, i + 1].flatMap((v) => data.versions[v].account.notes).filter(({ rank }) => rank === "warning").map(({ text }) => text);
    view.append(bar(make("h2", {}, `${later} against ${base}`),
      hint(`Whole runs, whatever range or lane is chosen.${judged ? ` The intervals hold all together with ${Number(confidence.toPrecision(4))}% confidence; the margin is ${margin}%.` : ""}`)),
    ...[...new Set([...warnings, ...ofRuns])].map(note));
    for (const benchmark of new Set(totals.map((total) => total.benchmark))) {
      if (per) view.append(make("h2", {}, benchmark ? `${benchmark}, for one ${per}` : `For one ${per}`));
      view.append(comparisonTable(comparison, i + 1, benchmark));
    }
    view.append(...notes.map(note));
  });
}
