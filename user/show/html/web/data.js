// What sepctl put into the page.

/**
 * The bulk is in `packed`, as columns of numbers that are named for their table and field.
 * - A tick is a sample, in one of `slices` slices of time, at a site and on a track. The last ticks
 *   are spans: waits that outlast their slice.
 * - A site is a stack, both as a node and as a call, with a column (an event in a recording).
 * - A node is a function and its caller. A call is a spot and its caller; a spot is an instruction
 *   with its frames, and a frame is a function at a line. Row 0 of these is the root, or none.
 * - A site's place, and a track, have a value for each of their keys: the columns "by KEY".
 * - A level is the bytes that were live in a run's heap, or in a lane of it, during a slice.
 * @typedef {{name: string, number: number, of: "node" | "column" | "place" | "track", form: string,
 *   mayBeNone: boolean, lanes: boolean}} Key
 * @typedef {{name: string, unit: string, kind: string, counted: string, order: number,
 *   corrected: boolean, version: number}} Column
 * @typedef {{firstInstruction: number, firstByte: number,
 *   parts: {first: number, version: number, name: string}[]}} Listing
 * @typedef {{file: string, line: number, text: string}} ChangedLine
 * @typedef {{benchmark?: string, event: string, unit: string, base: number, new: number,
 *   change_percent: number | null, low: number | null, high: number | null, verdict: string,
 *   words: string[]}} Change
 * @typedef {Change & {function: string | null, module: string, file: string,
 *   lines?: (ChangedLine | null)[]}} ChangedRow
 * @typedef {{confidence: number, margin: number, judged: boolean, per: string, warnings: string[], notes: string[],
 *   totals: Change[], rows: ChangedRow[], lines: ChangedRow[], mostRows: number, mostLines: number}} Comparison
 * @typedef {{source: string, attribution: string, complete: boolean, lost: number,
 *   cut_stacks: number, notes: {topic: string, text: string, rank: string}[],
 *   recordings: Record<string, string | number>[]}} Account
 * @typedef {object} Data
 * @property {Record<string, [number, string]>} packed
 * @property {[string, string, string, string?][]} functions short name, module, file and full name
 * @property {Key[]} keys those of `sepctl report --by` that the recordings can serve
 * @property {string[]} texts of the keys' values
 * @property {Column[]} columns
 * @property {{name: string, command: string, firstRun: number, runs: number, account: Account}[]} versions
 * @property {Listing[]} listings
 * @property {string} assembly their instructions, a line for each, deflated
 * @property {{path: string, problem?: string, lines?: Record<number, string>}[]} files from number 1
 * @property {Comparison[]} comparisons of each later version with the first
 * @property {string} notCompared why there are none
 * @property {number} wholeHeap the key of the levels that are of no lane
 * @property {boolean} showsIdle at first, whether the waits of idle threads count
 * @property {number} slices
 * @property {number} sliceTime
 * @property {number} start the time at which the first slice begins
 * @property {number} until the end of the `--time` that the page was made with, or 0
 * @property {number} instructionCount
 * @property {number} sourceFiles
 */

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
/** @type {Record<string, Uint32Array>} */
const packed = {};
/** @type {Record<string, Uint32Array | Float64Array>} the columns that may need more than 32 bits */
const wide = {};
/** @type {Uint8Array | undefined} the bulk of a page, which is unpacked after the first view is shown */
let assemblyBytes;
const severalVersions = data.versions.length > 1;

/** @typedef {{caller: Uint32Array, firstCallee: Uint32Array, nextSibling: Uint32Array}} Tree */

/** Makes a value when it is first wanted. @template T @param {() => T} make @returns {() => T} */
function lazily(make) {
  /** @type {T | undefined} */
  let made;
  return () => made ??= make();
}

/** @param {string} text */
function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** @param {string} text in base64 */
async function inflate(text) {
  if (!text) return new Uint8Array(0);
  // Fetching is quicker for each byte, but slow to start.
  const response = text.length > 200000 ? await fetch(`data:;base64,${text}`) : new Response(decodeBase64(text));
  const stream = response.body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {[number, string]} column */
async function unpack([count, text]) {
  const values = new Uint32Array(count);
  const planes = await inflate(text);
  values.set(planes.subarray(0, count));
  for (let shift = 8, at = count; at < planes.length; shift += 8) {
    for (let i = 0; i < count; i++) values[i] |= planes[at++] << shift;
  }
  return values;
}

async function loadData() {
  await Promise.all(Object.entries(data.packed).map(async ([name, column]) => { packed[name] = await unpack(column); }));
  for (const name of Object.keys(packed).filter((each) => `${each}High` in packed)) {
    const high = packed[`${name}High`];
    wide[name] = data.packed[`${name}High`][1] ? new Float64Array(packed[name]).map((low, i) => low + high[i] * 2 ** 32) : packed[name];
  }
}

/** @param {Uint32Array} caller @returns {Tree} */
function linkTree(caller) {
  const [firstCallee, nextSibling] = [new Uint32Array(caller.length), new Uint32Array(caller.length)];
  for (let row = 1; row < caller.length; row++) {
    nextSibling[row] = firstCallee[caller[row]];
    firstCallee[caller[row]] = row;
  }
  return { caller, firstCallee, nextSibling };
}

const nodeTree = lazily(() => linkTree(packed.nodeCaller));

/** Depth first. @param {Tree} tree @param {(row: number) => void} enter @param {(row: number) => void} leave */
function walkTree({ caller, firstCallee, nextSibling }, enter, leave) {
  for (let row = firstCallee[0]; row;) {
    enter(row);
    let next = firstCallee[row];
    for (; !next && row; row = caller[row]) {
      leave(row);
      next = nextSibling[row];
    }
    row = next;
  }
}

/** For each node, whether no caller is the same function, so that recursion counts once. */
const outermostNodes = lazily(() => {
  const { nodeFunction } = packed;
  const open = new Uint32Array(data.functions.length);
  const outermost = new Uint8Array(nodeFunction.length);
  walkTree(nodeTree(), (node) => { outermost[node] = Number(open[nodeFunction[node]]++ === 0); },
    (node) => { open[nodeFunction[node]]--; });
  return outermost;
});

/** @param {number} node */
function calleesOf(node) {
  const { firstCallee, nextSibling } = nodeTree();
  const callees = [];
  for (let at = firstCallee[node]; at; at = nextSibling[at]) callees.push(at);
  return callees;
}

/** From the innermost outwards. @param {number} frame */
function framesFrom(frame) {
  const frames = [];
  for (; frame; frame = packed.frameOuter[frame]) frames.push(frame);
  return frames;
}

/** A flag for each spot that has a frame of the function. @param {number} func */
function spotsWith(func) {
  const { frameFunction, frameOuter } = packed;
  const within = new Uint8Array(frameFunction.length);
  for (let frame = 1; frame < within.length; frame++) within[frame] = within[frameOuter[frame]] | Number(frameFunction[frame] === func);
  return packed.spotFrame.map((frame) => within[frame]);
}

/** @param {number} slice */
function timeAt(slice) {
  return data.start + slice * data.sliceTime;
}

/** Exactly, as `--time` takes it. @param {number} time */
function secondsText(time) {
  return (time / 1e9).toFixed(9).replace(/\.?0+$/, "");
}

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {number} func */
function fullName(func) {
  return data.functions[func][3] ?? data.functions[func][0];
}

/** @param {number} func */
function functionModule(func) {
  return baseName(data.functions[func][1]);
}

/** For where its module is not beside it. @param {number} func */
function functionName(func) {
  const [name, module] = data.functions[func];
  if (name !== "[unknown]" || !module) return name;
  return module.startsWith("[") ? module : `[${baseName(module)}]`;
}

/** @param {number} func */
function describeFunction(func) {
  return [fullName(func) || data.functions[func][0], data.functions[func][1]].filter(Boolean).join("  in ");
}

/** @param {number} frame */
function lineText(frame) {
  const [file, line] = [packed.frameFile[frame], packed.frameLine[frame]];
  return file && line ? `${baseName(data.files[file - 1].path)}:${line}` : "";
}

/** One of a key's values, as a report prints it. @param {Key} key @param {number} value @param {boolean} [inFull] paths too */
function valueText(key, value, inFull) {
  const path = (/** @type {number} */ own) => data.texts[own].split("/").slice(inFull ? 0 : -packed.textParts[own]).join("/");
  const text = key.form === "path" ? path(packed.valueText[value]) : data.texts[packed.valueText[value]];
  const owner = path(packed.valueText[packed.valueOwner[value]]);
  const hasNumber = packed.valueKnown[value] & 2;
  const number = BigInt(packed.valueNumberHigh[value]) << 32n | BigInt(packed.valueNumber[value]);
  if (key.name === "line") return `${owner || "[unknown]"}:${hasNumber ? number : "?"}`;
  if (key.form === "address") return `${hasNumber ? `0x${number.toString(16)}` : "?"} in ${owner || "[unknown]"}`;
  if (key.form === "number") return hasNumber ? String(number) : "?";
  return `${text || (key.mayBeNone ? "[none]" : "[unknown]")}${hasNumber ? ` ${number}` : ""}`;
}

/** @param {string} name */
function keyNamed(name) {
  return data.keys.find((key) => key.name === name);
}
