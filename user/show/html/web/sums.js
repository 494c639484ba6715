// Filters the samples and sums them, once for each change of range or lane.

/** In the order of a report's columns. */
const events = [...new Map([...data.columns].sort((a, b) => a.order - b.order).map((column) => [column.name, column])).values()];
const eventOfColumn = data.columns.map((column) => events.findIndex((event) => event.name === column.name));

/** A series is one event in one version. @param {number} event @param {number} version */
function seriesOf(event, version) {
  return event * data.versions.length + version;
}

const SERIES = seriesOf(events.length, 0);
const seriesOfColumn = Uint32Array.from(data.columns, (column, i) => seriesOf(eventOfColumn[i], column.version));

/** @typedef {{weights: Float64Array, counts: Float64Array}} Sums */

/** @returns {Column} */
function currentEvent() {
  return events[state.event] ?? { name: "samples", unit: "events", kind: "", counted: "samples", order: 0, corrected: false, version: 0 };
}

/** Makes a value again only after what it depends on has changed. @template T @param {() => unknown[]} inputs @param {() => T} make @returns {() => T} */
function cached(inputs, make) {
  let key = "";
  /** @type {T} */
  let made;
  return () => {
    const now = JSON.stringify(inputs());
    if (now !== key) [key, made] = [now, make()];
    return made;
  };
}

const filterInputs = () => [state.from, state.to, state.lane, state.lanes, state.idle];
const eventInputs = () => [...filterInputs(), state.event];

/** @param {number} size @returns {Sums} */
function emptySums(size) {
  return { weights: new Float64Array(size), counts: new Float64Array(size) };
}

const IDLE_CHOICES = ["hide", "show", "only"];
const hasIdleThreads = Boolean(data.packed.trackIdle[1]);

/** As for `--idle`. Whoever chooses a thread wants to see it. */
function idleChoice() {
  return state.idle || (data.showsIdle || (state.lane >= 0 && state.lanes === "thread") ? "show" : "hide");
}

/** A flag for each track that passes the filter, or null if all do. */
function wantedTracks() {
  const [{ lane }, lanes, idle] = [state, packed[`by ${state.lanes}`], hasIdleThreads ? idleChoice() : "show"];
  return lane < 0 && idle === "show" ? null
    : packed.trackIdle.map((isIdle, track) => Number((lane < 0 || lanes[track] === lane) && idle !== (isIdle ? "hide" : "only")));
}

/** Sums the ticks that pass the filter, as `--time` and `--thread` would. @param {Uint32Array} slots of each tick @param {number} size */
function sumTicks(slots, size) {
  const { tickSlice, tickTrack, tickCount } = packed;
  const { tickWeight, spanStart } = wide;
  const { from, to } = state;
  const { weights, counts } = emptySums(size);
  const wanted = wantedTracks();
  const firstSpan = tickSlice.length - spanStart.length;
  for (let i = 0; i < firstSpan; i++) {
    if (tickSlice[i] < from || tickSlice[i] >= to || (wanted && !wanted[tickTrack[i]])) continue;
    weights[slots[i]] += tickWeight[i];
    counts[slots[i]] += tickCount[i];
  }
  const [first, last] = [from ? timeAt(from) : 0, to < data.slices ? timeAt(to) : Infinity];
  for (let i = firstSpan; i < tickSlice.length; i++) {
    const start = spanStart[i - firstSpan];
    const part = Math.min(start + tickWeight[i], last) - Math.max(start, first);
    if (part <= 0 || (wanted && !wanted[tickTrack[i]])) continue;
    weights[slots[i]] += part;
    counts[slots[i]] += tickCount[i];
  }
  return { weights, counts };
}

/** Sums further. @param {Sums} sums @param {Uint32Array} slots of each of those @param {number} size */
function foldSums(sums, slots, size) {
  const { weights, counts } = emptySums(size);
  for (let i = 0; i < slots.length; i++) {
    weights[slots[i]] += sums.weights[i];
    counts[slots[i]] += sums.counts[i];
  }
  return { weights, counts };
}

const siteSeries = lazily(() => packed.siteColumn.map((column) => seriesOfColumn[column]));
const siteSums = cached(filterInputs, () => sumTicks(packed.tickSite, packed.siteNode.length));
const trackSums = cached(filterInputs, () => sumTicks(packed.tickTrack, packed.trackColumn.length));
const seriesSums = cached(filterInputs, () => foldSums(siteSums(), siteSeries(), SERIES));

/** The weight of everything, in an average run. @param {number} [version] @param {number} [event] */
function wholeWeight(version = state.version, event = state.event) {
  return (seriesSums().weights[seriesOf(event, version)] ?? 0) / data.versions[version].runs;
}

/** The samples of everything, in all of a version's runs. @param {number} [version] @param {number} [event] */
function wholeCount(version = state.version, event = state.event) {
  return seriesSums().counts[seriesOf(event, version)] ?? 0;
}

/** Visits the sites that have samples of the event, with their weight in an average run. @param {(site: number, version: number, weight: number, count: number) => void} visit */
function forEachSite(visit) {
  const { weights, counts } = siteSums();
  const series = siteSeries();
  const first = seriesOf(state.event, 0);
  const runs = data.versions.map((version) => version.runs);
  for (let site = 0; site < series.length; site++) {
    const version = series[site] - first;
    if (version >= 0 && version < runs.length && (weights[site] || counts[site])) visit(site, version, weights[site] / runs[version], counts[site]);
  }
}

/** Each version's weights on a tree. @param {Uint32Array} caller @param {Uint32Array} rowOfSite */
function weighTree(caller, rowOfSite) {
  const self = data.versions.map(() => new Float64Array(caller.length));
  forEachSite((site, version, weight) => { self[version][rowOfSite[site]] += weight; });
  const total = self.map((own) => {
    const sum = own.slice();
    for (let row = sum.length - 1; row > 0; row--) sum[caller[row]] += sum[row];
    return sum;
  });
  return { self, total };
}

const nodeSums = cached(eventInputs, () => weighTree(packed.nodeCaller, packed.siteNode));
const callSums = cached(eventInputs, () => weighTree(packed.callCaller, packed.siteCall));

/** Each function's weight with its callees, in each version. */
const functionTotals = cached(eventInputs, () => nodeSums().total.map((total) => {
  const { nodeFunction } = packed;
  const outermost = outermostNodes();
  const totals = new Float64Array(data.functions.length);
  for (let node = 1; node < total.length; node++) {
    if (outermost[node]) totals[nodeFunction[node]] += total[node];
  }
  return totals;
}));

/** The tree of the calls that are at some spots, or made from them: a small part of the whole. @param {Uint32Array} involved a flag for each spot */
function callsAround(involved) {
  const { callCaller, callSpot } = packed;
  const nearest = new Uint32Array(callCaller.length);
  const [kept, callers] = [[0], [0]];
  for (let call = 1; call < nearest.length; call++) {
    const caller = callCaller[call];
    nearest[call] = nearest[caller];
    if (!involved[callSpot[call]] && !involved[callSpot[caller]]) continue;
    callers.push(nearest[caller]);
    nearest[call] = kept.push(call) - 1;
  }
  return { kept, tree: linkTree(Uint32Array.from(callers)) };
}

/**
 * Pairs each call with the rows that its total counts towards. A row that recursion brings onto a
 * stack again counts only the first time, so none exceeds the whole.
 * @template Row @param {ReturnType<typeof callsAround>} around @param {(call: number) => Row[]} rowsOf
 */
function outermostCalls({ kept, tree }, rowsOf) {
  /** @type {Map<Row, number[]>} */
  const calls = new Map();
  /** @type {Set<Row>} */
  const open = new Set();
  /** @type {[number, Row][]} */
  const opened = [];
  walkTree(tree, (at) => rowsOf(kept[at]).forEach((row) => {
    if (open.has(row)) return;
    open.add(row);
    opened.push([at, row]);
    calls.set(row, calls.get(row) ?? []).get(row)?.push(kept[at]);
  }), (at) => {
    while (opened.length && opened[opened.length - 1][0] === at) open.delete(opened.splice(-1)[0][1]);
  });
  return calls;
}

/** For each version. @param {Float64Array[]} weights @param {number[]} rows */
function sumRows(weights, rows) {
  return weights.map((ofVersion) => rows.reduce((sum, row) => sum + ofVersion[row], 0));
}

/** For each node, the nearest of the user's functions on its stack, or 0. */
const ownFunctions = lazily(() => {
  const { nodeCaller, nodeFunction, nodeInlined, functionOwn } = packed;
  const own = new Uint32Array(nodeCaller.length);
  for (let node = 1; node < own.length; node++) {
    const isPart = nodeInlined[node] && functionOwn[nodeFunction[nodeCaller[node]]];
    own[node] = functionOwn[nodeFunction[node]] && !isPart ? nodeFunction[node] : own[nodeCaller[node]];
  }
  return own;
});

/** The user's function that has the most time, with the libraries that it calls; without one, the hottest. */
const hottestFunction = cached(eventInputs, () => {
  const [own, { siteNode, siteFunction }] = [ownFunctions(), packed];
  const [charged, plain] = [new Float64Array(data.functions.length), new Float64Array(data.functions.length)];
  forEachSite((site, _, weight) => {
    if (own[siteNode[site]]) charged[own[siteNode[site]]] += weight;
    plain[siteFunction[site]] += weight;
  });
  const heaviest = (/** @type {Float64Array} */ weights) => weights.reduce((best, weight, i) => weight > weights[best] ? i : best, 0);
  return heaviest(charged) || heaviest(plain);
});

function currentFunction() {
  return state.func > 0 ? state.func : hottestFunction();
}
