// One function's callers and callees, line by line; and finding a function by name.

/**
 * A call from one line. `frame` is the caller's, and `selves` are the calls that end in the callee.
 * Under a caller in a library are the user's nearest lines, with a `parent`.
 * @typedef {{key: string, func: number, frame: number, prefix: string, inlined: boolean, parent?: Edge, calls: number[], selves: number[]}} Edge
 */

/** For each file, whether another version has other text for it. A mere namesake, like mod.rs, shares no function. */
const editedFiles = lazily(() => {
  const { frameFunction, frameFile } = packed;
  const edited = new Uint8Array(data.files.length + 1);
  const known = new Map();
  for (let frame = 1; severalVersions && frame < frameFile.length; frame++) {
    const file = frameFile[frame];
    if (!file) continue;
    const key = `${frameFunction[frame]} ${baseName(data.files[file - 1].path)}`;
    const other = known.get(key) ?? file;
    if (other !== file) edited[file] = edited[other] = 1;
    known.set(key, file);
  }
  return edited;
});

/** @param {number} frame */
function isOwnFrame(frame) {
  return Boolean(packed.functionOwn[packed.frameFunction[frame]]);
}

/** For each call, the nearest of the user's frames on its stack, or 0. */
const ownFrames = lazily(() => {
  const { callCaller, callSpot, spotFrame } = packed;
  const ofSpot = spotFrame.map((frame) => framesFrom(frame).find(isOwnFrame) ?? 0);
  const own = new Uint32Array(callCaller.length);
  for (let call = 1; call < own.length; call++) own[call] = ofSpot[callSpot[call]] || own[callCaller[call]];
  return own;
});

/** @param {number} func @param {boolean} up @param {ReturnType<typeof callsAround>} around */
function findEdges(func, up, around) {
  const { callCaller, callSpot, spotFrame, frameFunction, frameFile, frameLine, frameOuter } = packed;
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  /** @param {number} frame @param {number} callee @param {Edge} [parent] @param {string} [prefix] */
  const edgeFor = (frame, callee, parent, prefix = "") => {
    const [other, inlined] = [frameFunction[up ? frame : callee], Boolean(frameOuter[callee]) && !prefix];
    // An edit moves lines, which would make every call look new.
    const key = `${parent?.key ?? up} ${prefix}${other} ${inlined} ${editedFiles()[frameFile[frame]] ? "" : `${frameFile[frame]}:${frameLine[frame]}`}`;
    return /** @type {Edge} */ (edges.get(key) ?? edges.set(key, { key, func: other, frame, prefix, inlined, parent, calls: [], selves: [] }).get(key));
  };
  /** A frame's caller, and the call that this is a frame of. @param {number} frame @param {number} call */
  const callerOf = (frame, call) => frameOuter[frame] ? [frameOuter[frame], call] : [spotFrame[callSpot[callCaller[call]]], callCaller[call]];
  const edgesOf = (/** @type {number} */ call) => {
    /** @type {Edge[]} */
    const found = [];
    for (let callee = spotFrame[callSpot[call]]; callee; callee = frameOuter[callee]) {
      const [frame, holder] = callerOf(callee, call);
      if (!frame || frameFunction[up ? callee : frame] !== func) continue;
      const own = up && !isOwnFrame(frame) && (framesFrom(frame).find(isOwnFrame) ?? ownFrames()[callCaller[holder]]);
      const more = [edgeFor(frame, callee)];
      if (own) more.push(edgeFor(own, frame, more[0], isOwnFrame(callerOf(frame, holder)[0]) ? "" : "… "));
      if (callee === spotFrame[callSpot[call]]) more.forEach((edge) => edge.selves.push(call));
      found.push(...more);
    }
    return found;
  };
  for (const [edge, calls] of outermostCalls(around, edgesOf)) edge.calls = calls;
  return [...edges.values()];
}

const currentEdges = cached(() => [currentFunction()], () => {
  const around = callsAround(spotsWith(currentFunction()));
  return [true, false].map((up) => findEdges(currentFunction(), up, around));
});

/** @param {Edge[]} edges @param {boolean} up @param {() => void} cross to the other list */
function edgeList(edges, up, cross) {
  const { self, total } = callSums();
  const title = up ? "Callers" : "Callees";
  const columns = rowWeightColumns("Total");
  const { table, body } = makeTable([...columns.map((column) => column.heading), "#Self", "Function", up ? "Line" : "Called at"]);
  const rows = edges.map((edge) => ({ ...edge, weights: sumRows(total, edge.calls) })).filter((row) => row.weights.some(Boolean)).sort(heaviestFirst);
  const [shown, more] = paged(title, rows.filter((row) => !row.parent), ROWS_A_PAGE);
  for (const row of shown.flatMap((top) => [top, ...rows.filter(({ parent }) => parent?.key === top.key)])) {
    const line = editedFiles()[packed.frameFile[row.frame]] ? "" : lineText(row.frame);
    const keys = functionKeys(row.func, up && line ? line : "total");
    body.append(activeRow(row.key, [...columns.map((column) => column.cell(row)),
      numberCell(percentText(sumRows(self, row.selves)[state.version], wholeWeight())),
      textCell(row.prefix + functionName(row.func) + (row.inlined ? up ? " (inlines it)" : " (inlined)" : ""), describeFunction(row.func), row.parent ? "name under" : "name"),
      textCell(line, line, "aside"),
    ], { ...keys, Enter: keys.c, [up ? "ArrowRight" : "ArrowLeft"]: cross }));
  }
  body.append(...more);
  return make("div", {}, make("h2", {}, title), rows.length ? table : hint(up ? "No stack here shows a caller." : "No stack here shows a callee."));
}

/** The functions that match the search, heaviest first. */
function functionList() {
  const matching = matchingFunctions();
  const columns = rowWeightColumns("Total");
  const { table, body } = makeTable([...columns.map((column) => column.heading), "Function", "Module"]);
  const rows = [...matching.keys()].filter((func) => matching[func]).map((func) => ({ func, weights: functionTotals().map((totals) => totals[func]) }))
    .filter((row) => row.weights.some(Boolean)).sort(heaviestFirst);
  const [shown, more] = paged("found", rows, ROWS_A_PAGE);
  for (const row of shown) {
    body.append(activeRow(`found ${row.func}`, [...columns.map((column) => column.cell(row)), ...functionCells(row.func)],
      { ...functionKeys(row.func), Enter: () => go({ func: row.func, line: "", search: "" }) }));
  }
  body.append(...more);
  return rows.length ? table : note("No function here matches the search. Esc clears it.");
}

/** Heads a view of one function. Typing offers other functions in place of what `show` adds. @param {HTMLElement} view @param {(func: number) => void} show */
function showFunction(view, show) {
  const func = currentFunction();
  const total = functionTotals()[state.version][func];
  const [title, key] = state.view === "source" ? ["Callers and callees", "c"] : ["Source", "s"];
  const top = bar(make("strong", { className: "subject", title: describeFunction(func) }, data.functions[func][0]), hint(functionModule(func)),
    make("span", { id: "function-total" }, `${percentText(total, wholeWeight()) || "0%"} with its callees`),
    make("button", { onclick: functionKeys(func)[key] }, title), searchBox(() => redraw(), "Another function"), hint(versionsHint()));
  const redraw = () => {
    while (top.nextSibling) top.nextSibling.remove();
    if (state.search) view.append(functionList());
    else show(func);
  };
  view.append(top);
  redraw();
}

/** @param {HTMLElement} view */
function showCallers(view) {
  showFunction(view, () => {
    /** @type {HTMLElement[]} */
    const lists = currentEdges().map((edges, i) => edgeList(edges, !i, () => focusRows(lists[1 - i])));
    view.append(stacksNote(), make("div", { className: severalVersions ? "" : "halves" }, ...lists));
  });
}
