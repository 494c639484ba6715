// What is being looked at. It lives in the address, so a view can be linked to and gone back to.

const defaults = {
  view: data.comparisons[0]?.judged ? "comparison" : "summary", event: 0, version: data.versions.length - 1,
  from: 0, to: data.slices, lanes: keyNamed("thread") ? "thread" : "mark", lane: -1, idle: "",
  by: "function", sort: "", ascending: 0, search: "", func: -1, line: "", zoom: 0, theme: "",
};
/** @typedef {typeof defaults} State */
const state = { ...defaults };

/**
 * How a view was left, which outlasts a change of range, a visit to another view, and Back.
 * @typedef {{open: Set<string>, pages: Map<string, number>, touched: boolean, focus: string, scrolls: number[]}} Memory
 * @type {Map<string, Memory>}
 */
const memories = new Map();

function memory() {
  const subject = { table: state.by, callers: state.func, source: [state.func, state.line], flames: state.zoom }[state.view];
  const key = `${state.view} ${subject}`;
  if (!memories.has(key)) memories.set(key, { open: new Set(), pages: new Map(), touched: false, focus: "", scrolls: [] });
  return /** @type {Memory} */ (memories.get(key));
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  Object.assign(state, defaults, Object.fromEntries(Object.entries(defaults)
    .filter(([key]) => given.has(key))
    .map(([key, usual]) => [key, typeof usual === "number"
      ? Math.trunc(Number(given.get(key))) || 0 : given.get(key)])));
  const isValid = {
    view: views.some((view) => view.id === state.view), event: events[state.event], version: data.versions[state.version],
    from: state.from >= 0 && state.from < data.slices, to: state.to > state.from && state.to <= data.slices,
    lanes: keyNamed(state.lanes)?.lanes, lane: state.lane >= 0 && state.lane < packed.valueText.length,
    idle: IDLE_CHOICES.includes(state.idle), by: state.by.split(",").every(keyNamed), func: state.func > 0 && data.functions[state.func],
  };
  Object.assign(state, Object.fromEntries(Object.entries(defaults).filter(([key]) =>
    key in isValid && !isValid[/** @type {keyof isValid} */ (key)])));
}

/** @param {Partial<State>} changes @param {boolean} [replace] rather than add to the history */
function remember(changes, replace) {
  const before = JSON.stringify(state);
  if (JSON.stringify(Object.assign(state, changes)) === before) return;
  const changed = Object.entries(state)
    .filter(([key, value]) => value !== defaults[/** @type {keyof State} */ (key)])
    .map(([key, value]) => [key, String(value)]);
  try {
    history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(changed)}`);
  } catch {
    // Firefox refuses a flood of changes, as from a key that is held down.
  }
}

/** @param {Partial<State>} changes @param {boolean} [replace] */
function go(changes, replace) {
  remember(changes, replace);
  render();
}

/** @param {string} name */
function matchesSearch(name) {
  return name.toLowerCase().includes(state.search.toLowerCase());
}

/** A flag for each function whose short or full name matches the search. */
function matchingFunctions() {
  return Uint8Array.from(data.functions, (_, func) => Number(matchesSearch(functionName(func)) || matchesSearch(fullName(func))));
}

/** @param {() => void} redraw @param {string} [placeholder] */
function searchBox(redraw, placeholder = "Search") {
  const box = make("input", { type: "search", placeholder: `${placeholder} ( / )`, ariaLabel: placeholder, value: state.search });
  box.oninput = () => {
    remember({ search: box.value }, true);
    redraw();
  };
  box.onkeydown = (event) => {
    if (!["Escape", "Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") go({ search: "" }, true);
    focusRows(byId("view"));
  };
  return keyed("search", box);
}

/**
 * The first pages of a list, and a row that asks for another if there is more.
 * @template T @param {string} list @param {T[]} items @param {number} size
 * @returns {[T[], HTMLElement[]]}
 */
function paged(list, items, size) {
  const { pages } = memory();
  const count = size * (pages.get(list) ?? 1);
  const key = `${list} more ${count}`;
  const more = () => {
    const rows = () => [...byId("view").querySelectorAll("tr")];
    const position = rows().findIndex((row) => row.dataset.key === key);
    pages.set(list, 2 * count / size);
    render();
    rows()[position]?.focus();
  };
  return [items.slice(0, count), items.length > count ? [wideRow(key, `⋯ ${countText(items.length - count)} more`, { Enter: more })] : []];
}

/** What the keys do on a row that stands for a function. @param {number} func @param {string} [line] see openingEntry @returns {Keys} */
function functionKeys(func, line = "") {
  return func > 0 ? { s: () => go({ view: "source", func, line, search: "" }), c: () => go({ view: "callers", func, search: "" }) } : {};
}
