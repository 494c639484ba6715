// What is being looked at. It lives in the address, so a view can be linked to and gone back to.

const defaults = {
  view: "summary", event: 0, version: 0, from: 0, to: data.slices, lanes: "thread", lane: "",
  by: "function", sort: 0, ascending: 0, search: "", func: -1, zoom: 0, theme: "",
};
/** @typedef {typeof defaults} State */
const state = { ...defaults };

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  Object.assign(state, defaults, Object.fromEntries(Object.entries(defaults)
    .filter(([key]) => given.has(key))
    .map(([key, usual]) => [key, typeof usual === "number"
      ? Math.trunc(Number(given.get(key))) || 0 : given.get(key)])));
}

/** @param {Partial<State>} changes @param {boolean} [replace] rather than add to the history */
function remember(changes, replace) {
  Object.assign(state, changes);
  const changed = Object.entries(state)
    .filter(([key, value]) => value !== defaults[/** @type {keyof State} */ (key)])
    .map(([key, value]) => [key, String(value)]);
  history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(changed)}`);
}

/** @param {Partial<State>} changes */
function go(changes) {
  remember(changes);
  render();
}

/** @param {string} name */
function matchesSearch(name) {
  return name.toLowerCase().includes(state.search.toLowerCase());
}

/** @param {() => void} redraw */
function searchBox(redraw) {
  const box = make("input", { type: "search", placeholder: "Search ( / )", value: state.search });
  box.oninput = () => {
    remember({ search: box.value }, true);
    redraw();
  };
  return box;
}
