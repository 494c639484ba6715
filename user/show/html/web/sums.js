// Filters the samples and sums them, once for each change of event, range or lane.

const events = [...new Map(data.columns.map((column) => [column.event, column])).values()];

/**
 * One version's samples. Weights are the mean of its runs.
 * @typedef {{whole: number, count: number, self: Float64Array, total: Float64Array,
 *   tracks: Float64Array, trackCounts: Float64Array}} VersionSums
 */
const sums = {
  key: "",
  /** For each column: its version, or -1 if it is of another event. */
  versionOf: new Int32Array(0),
  siteWeights: new Float64Array(0),
  siteCounts: new Float64Array(0),
  /** @type {VersionSums[]} */
  versions: [],
};

function currentEvent() {
  return events[state.event] ?? events[0] ?? { event: "", unit: "events" };
}

function currentVersion() {
  return data.versions[state.version] ? state.version : 0;
}

/** @type {Record<string, (track: Track) => string>} */
const trackNames = {
  thread: (track) => data.versions[0].runs > 1 ? track.thread : `${track.thread} ${track.tid}`,
  cpu: (track) => track.cpu === null ? "CPU not recorded" : `CPU ${track.cpu}`,
  mark: (track) => track.mark || "[none]",
};

/** @param {string} by @param {Track} track */
function trackName(by, track) {
  const key = data.trackKeys.find((name) => name === by) ?? "thread";
  return trackNames[key]?.(track) ?? String(track[key]);
}

/** @param {Track} track */
function laneOf(track) {
  return trackName(state.lanes, track);
}

function sumTicks() {
  const { tickSlice, tickSite, tickTrack, tickCount, siteColumn } = packed;
  const { versionOf, siteWeights, siteCounts, versions } = sums;
  const { from, to } = state;
  const weights = new Float32Array(packed.tickWeight.buffer);
  const wanted = Uint8Array.from(data.tracks, (track) => Number(!state.lane || laneOf(track) === state.lane));
  const scale = Float64Array.from(data.versions, (version) => 1 / version.runs);
  for (let i = 0; i < weights.length; i++) {
    if (tickSlice[i] < from || tickSlice[i] >= to || !wanted[tickTrack[i]]) continue;
    const site = tickSite[i];
    const version = versionOf[siteColumn[site]];
    if (version < 0) continue;
    siteWeights[site] += weights[i] * scale[version];
    siteCounts[site] += tickCount[i];
    versions[version].tracks[tickTrack[i]] += weights[i] * scale[version];
    versions[version].trackCounts[tickTrack[i]] += tickCount[i];
  }
}

/** Calls `visit` for each site that has samples. @param {(site: number, version: number) => void} visit */
function forEachSite(visit) {
  for (let site = 0; site < sums.siteWeights.length; site++) {
    if (sums.siteWeights[site] || sums.siteCounts[site]) visit(site, sums.versionOf[packed.siteColumn[site]]);
  }
}

function updateSums() {
  const key = JSON.stringify([state.event, state.from, state.to, state.lane, state.lanes]);
  const nodes = packed.nodeCaller.length;
  if (key === sums.key) return;
  Object.assign(sums, {
    key,
    versionOf: Int32Array.from(data.columns, (column) => column.event === currentEvent().event ? column.version : -1),
    siteWeights: new Float64Array(packed.siteNode.length),
    siteCounts: new Float64Array(packed.siteNode.length),
    versions: data.versions.map(() => ({
      whole: 0, count: 0, self: new Float64Array(nodes), total: new Float64Array(nodes),
      tracks: new Float64Array(data.tracks.length), trackCounts: new Float64Array(data.tracks.length),
    })),
  });
  sumTicks();
  forEachSite((site, version) => {
    sums.versions[version].self[packed.siteNode[site]] += sums.siteWeights[site];
    sums.versions[version].count += sums.siteCounts[site];
  });
  for (const version of sums.versions) {
    version.total.set(version.self);
    for (let node = nodes - 1; node > 0; node--) version.total[packed.nodeCaller[node]] += version.total[node];
    version.whole = version.total[0];
  }
}

/** Each function's weight with its callees. @param {VersionSums} version */
function functionTotals(version) {
  const totals = new Float64Array(data.functions.length);
  for (let node = 1; node < version.total.length; node++) {
    if (tree.outermost[node]) totals[packed.nodeFunction[node]] += version.total[node];
  }
  return totals;
}

/** The function that was chosen, or else the hottest. */
function currentFunction() {
  if (data.functions[state.func]) return state.func;
  const weights = new Float64Array(data.functions.length);
  forEachSite((site) => { weights[tree.real[packed.siteNode[site]]] += sums.siteWeights[site]; });
  return weights.reduce((best, weight, i) => weight > weights[best] ? i : best, 0);
}
