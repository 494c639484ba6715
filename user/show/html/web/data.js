// What sepctl put into the page.

/**
 * A tick is one sample, in one of `slices` slices of time, on a track (a thread, CPU and mark),
 * at a site. A site is a node of the call tree, a line, a column (an event in a recording), and an
 * instruction before and after skid correction. Node 0 is the root, and instruction 0 is none.
 * @typedef {"nodeCaller" | "nodeFunction" | "nodeInlined" | "lineFile" | "lineNumber" | "siteNode"
 *   | "siteLine" | "siteColumn" | "siteInstruction" | "siteRawInstruction" | "tickSlice" | "tickSite"
 *   | "tickTrack" | "tickCount" | "tickWeight"} PackedName
 * @typedef {{process: string, thread: string, tid: number, cpu: number | null, mark: string}} Track
 * @typedef {{name: string, module: string, firstInstruction: number, file: number,
 *   parts: {first: number, name: string}[], instructions: string}} Listing
 * @typedef {{function?: string | null, benchmark?: string, event: string, unit: string, base: number, new: number,
 *   change_percent: number | null, low: number | null, high: number | null,
 *   verdict: string, remark: string | null}} Change
 * @typedef {{base: {command: string}, new: {command: string}, confidence_percent: number, per?: string,
 *   warnings: {text: string}[], totals: Change[], rows: Change[]}} Comparison
 * @typedef {object} Data
 * @property {Record<PackedName, string>} packed
 * @property {[string, string][]} functions name and module
 * @property {string[]} paths
 * @property {Track[]} tracks
 * @property {string[]} siteKeys the keys of `sepctl report --by` that a site decides
 * @property {(keyof Track)[]} trackKeys and those that a track decides
 * @property {{event: string, unit: string, waits: boolean, version: number}[]} columns
 * @property {{name: string, runs: number}[]} versions
 * @property {Listing[]} listings
 * @property {{path: string, problem: string, lines: Record<number, string>}[]} files
 * @property {Comparison[]} comparisons
 * @property {[number, number][]} heap time and live bytes
 * @property {{source: string, attribution: string, complete: boolean, lost: number,
 *   cut_stacks: number, notes: {text: string}[],
 *   recordings: Record<string, string | number>[]}} account
 * @property {number} slices
 * @property {number} sliceTime
 * @property {number} start the time at which the first slice begins
 * @property {number} instructionCount
 * @property {number} sourceFiles
 */

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const packed = /** @type {Record<PackedName, Uint32Array>} */ ({});

/** What follows from the call tree's shape alone. */
const tree = {
  firstCallee: new Uint32Array(0),
  nextSibling: new Uint32Array(0),
  /** Whether no caller of the node is the same function, so that recursion counts once. */
  outermost: new Uint8Array(0),
  /** The function of the real function that the node is part of. */
  real: new Uint32Array(0),
};

/** @param {string} text */
async function unpack(text) {
  const response = await fetch(`data:;base64,${text}`);
  const stream = response.body?.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / 4;
  const values = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    values[i] = planes[i] | planes[count + i] << 8 | planes[2 * count + i] << 16 |
      planes[3 * count + i] << 24;
  }
  return values;
}

function findOutermost() {
  const open = new Uint32Array(data.functions.length);
  for (let node = tree.firstCallee[0]; node;) {
    tree.outermost[node] = Number(open[packed.nodeFunction[node]]++ === 0);
    let next = tree.firstCallee[node];
    for (; !next && node; node = packed.nodeCaller[node]) {
      open[packed.nodeFunction[node]]--;
      next = tree.nextSibling[node];
    }
    node = next;
  }
}

async function loadData() {
  await Promise.all(Object.entries(data.packed).map(async ([name, text]) => {
    packed[/** @type {PackedName} */ (name)] = await unpack(text);
  }));
  const { nodeCaller, nodeFunction, nodeInlined } = packed;
  tree.firstCallee = new Uint32Array(nodeCaller.length);
  tree.nextSibling = new Uint32Array(nodeCaller.length);
  tree.outermost = new Uint8Array(nodeCaller.length);
  tree.real = new Uint32Array(nodeCaller.length);
  for (let node = 1; node < nodeCaller.length; node++) {
    const caller = nodeCaller[node];
    tree.nextSibling[node] = tree.firstCallee[caller];
    tree.firstCallee[caller] = node;
    tree.real[node] = nodeInlined[node] ? tree.real[caller] : nodeFunction[node];
  }
  findOutermost();
}

/** @param {number} node */
function calleesOf(node) {
  const callees = [];
  for (let at = tree.firstCallee[node]; at; at = tree.nextSibling[at]) callees.push(at);
  return callees;
}

/** @param {number} slice */
function timeAt(slice) {
  return data.start + slice * data.sliceTime;
}

/** With enough digits to tell it from a time `step` away. @param {number} time @param {number} step */
function timeText(time, step) {
  if (time < 100 * step) return weightText(time, "nanoseconds") || "0";
  return `${(time / 1e9).toFixed(Math.max(0, Math.ceil(Math.log10(1e9 / step))))} s`;
}

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {number} func */
function functionName(func) {
  const [name, module] = data.functions[func];
  return name || (module.startsWith("[") ? module : `[${baseName(module)}]`);
}

/** @param {number} func */
function functionModule(func) {
  return baseName(data.functions[func][1]);
}
