// The figures of a function's lines and instructions, as `sepctl annotate` has them.

/**
 * `self` and `total` have a weight for each version; the counts are of the chosen one.
 * @typedef {{self: number[], total: number[], count: number, raw: number, shared: number, doubtful: number}} Tally
 * A line's key is "FILE:LINE", and an instruction's its number. Under a line are the library's lines
 * that are inlined there, as "KEY>FILE:LINE", and the functions that it calls, as "KEY>FUNCTION".
 * @typedef {{number: number, address: string, target: number, text: string, line: string, heading?: string}} Instruction
 */

const DOUBT = { shared: 1, guessed: 2 };

/** @returns {Tally} */
function emptyTally() {
  return { self: data.versions.map(() => 0), total: data.versions.map(() => 0), count: 0, raw: 0, shared: 0, doubtful: 0 };
}

/** For each instruction, 1 + the position of its listing. */
const listingOfInstruction = lazily(() => {
  const listings = new Uint32Array(data.instructionCount);
  data.listings.forEach((listing, i) => listings.fill(i + 1, listing.firstInstruction, data.listings[i + 1]?.firstInstruction));
  return listings;
});

/** The function's own listings, and for each version the one that has most of its time, perhaps inlined. @param {number} func */
function listingsFor(func) {
  const { callSpot, spotInstruction, spotFrame, frameFunction } = packed;
  const [involved, listingOf, { total }] = [spotsWith(func), listingOfInstruction(), callSums()];
  const chosen = new Set();
  const hosts = new Map();
  involved.forEach((is, spot) => is && hosts.set(listingOf[spotInstruction[spot]], frameFunction[framesFrom(spotFrame[spot]).pop() ?? 0]));
  for (const weights of total) {
    const sums = new Float64Array(data.listings.length + 1);
    for (let call = 1; call < weights.length; call++) {
      if (involved[callSpot[call]]) sums[listingOf[spotInstruction[callSpot[call]]]] += weights[call];
    }
    sums[0] = 0;
    sums.forEach((sum, listing) => sum && hosts.get(listing) === func && chosen.add(listing));
    chosen.add(sums.reduce((best, sum, i) => sum > sums[best] ? i : best, 0));
  }
  return [...chosen].filter(Boolean).map((listing) => ({ listing: listing - 1, host: /** @type {number} */ (hosts.get(listing)) }));
}

/** @param {number} listing @param {string} title @returns {Instruction[]} */
function instructionsOf(listing, title) {
  const { firstInstruction, firstByte, parts } = data.listings[listing];
  const instructions = new TextDecoder().decode(assemblyBytes?.subarray(firstByte, data.listings[listing + 1]?.firstByte));
  const headings = new Map(parts.map(({ first, version, name }) => [first,
    [title, parts.length > 1 ? name : "", parts.some((part) => part.version) ? `as in ${data.versions[version].name}` : ""].filter(Boolean).join(", ")]));
  return instructions.split("\n").filter(Boolean).map((row, i) => {
    const [address, target, text, line] = row.split("\t");
    return { number: firstInstruction + i, address, target: Number(target) && firstInstruction + Number(target) - 1, text, line, heading: headings.get(i) };
  });
}

/** @param {number} frame */
function lineKey(frame) {
  return `${packed.frameLine[frame] ? packed.frameFile[frame] : 0}:${packed.frameLine[frame]}`;
}

/** The frame whose line stands for this one's: an outer one, if this is library code. @param {number} frame */
function shownFrame(frame) {
  return framesFrom(frame)[packed.frameFolds[frame]] ?? 0;
}

/** The rows that have a spot's own samples, and all that have them in their total. @param {number} spot */
function rowsOfSpot(spot) {
  const frame = packed.spotFrame[spot];
  const self = [lineKey(shownFrame(frame)), String(packed.spotInstruction[spot])];
  if (packed.frameFolds[frame]) self.push(`${self[0]}>${lineKey(frame)}`);
  return { self, all: [...self, ...framesFrom(frame).map(shownFrame).map(lineKey)] };
}

/** What does not depend on the range: some listings' instructions, and the calls behind each row. @param {{listing: number, host: number}[]} listings @param {number} func */
function layOutCode(listings, func) {
  const { callCaller, callSpot, spotInstruction, spotFrame, frameFunction } = packed;
  const instructions = listings.flatMap(({ listing, host }) => instructionsOf(listing, host === func ? "" : `Inlined into ${functionName(host)}`));
  const listingOf = listingOfInstruction();
  const wanted = new Set(listings.map(({ listing }) => listing + 1));
  const listed = spotInstruction.map((instruction) => Number(wanted.has(listingOf[instruction])));
  const spots = Array.from(listed, (is, spot) => is ? rowsOfSpot(spot) : null);
  const calls = outermostCalls(callsAround(listed), (call) => {
    const [here, above] = [spots[callSpot[call]], spots[callSpot[callCaller[call]]]];
    if (!above) return here?.all ?? [];
    return [...here?.all ?? [], `${above.self[0]}>${frameFunction[framesFrom(spotFrame[callSpot[call]]).pop() ?? 0]}`];
  });
  return { instructions, lines: new Map(instructions.map(({ number, line }) => [number, line])), spots, calls };
}

/** @type {{key: string, code?: ReturnType<typeof layOutCode>}} */
const laidOut = { key: "" };

/** @param {number} func */
function tallyCode(func) {
  const listings = listingsFor(func);
  const key = JSON.stringify([func, listings]);
  const code = key === laidOut.key && laidOut.code ? laidOut.code : layOutCode(listings, func);
  Object.assign(laidOut, { key, code });
  /** @type {Map<string, Tally>} */
  const tallies = new Map();
  const tallyOf = (/** @type {string} */ row) => /** @type {Tally} */ (tallies.get(row) ?? tallies.set(row, emptyTally()).get(row));
  const { siteCall, siteDoubt, siteRawInstruction, callSpot } = packed;
  const { total } = callSums();
  for (const [row, calls] of code.calls) tallyOf(row).total = sumRows(total, calls);
  forEachSite((site, version, weight, all) => {
    const count = version === state.version ? all : 0;
    const rawLine = code.lines.get(siteRawInstruction[site]);
    if (rawLine) [rawLine, String(siteRawInstruction[site])].forEach((row) => { tallyOf(row).raw += count; });
    code.spots[callSpot[siteCall[site]]]?.self.map(tallyOf).forEach((tally) => {
      tally.self[version] += weight;
      tally.count += count;
      if (siteDoubt[site] & DOUBT.shared) tally.shared += count;
      if (siteDoubt[site] & DOUBT.guessed) tally.doubtful += count;
    });
  });
  const involved = spotsWith(func);
  /** The lines that are the function's, rather than only its host's. */
  const own = new Set(code.spots.flatMap((rows, spot) => rows && involved[spot] ? rows.all : []));
  return { instructions: code.instructions, tallies, own };
}
