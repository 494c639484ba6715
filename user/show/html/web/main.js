// The frame round the views, and the keys that work everywhere.

const FUNCTION_KEYS = "s: source. c: callers and callees.";
const TREE_KEYS = `Left, Right: close, open. Enter: open the hot path. ${FUNCTION_KEYS}`;

/** `always` is for views that have something to show of a range with no samples. */
const views = [
  { id: "summary", title: "Summary", show: showSummary, always: true, keys: FUNCTION_KEYS },
  { id: "table", title: "Table", show: showTable, always: true, keys: `g: group. Enter: look inside. ${FUNCTION_KEYS}` },
  { id: "top-down", title: "Top-down", show: (/** @type {HTMLElement} */ view) => showTree(view, false), keys: TREE_KEYS },
  { id: "bottom-up", title: "Bottom-up", show: (/** @type {HTMLElement} */ view) => showTree(view, true), keys: TREE_KEYS },
  { id: "callers", title: "Callers and callees", show: showCallers, keys: "Left, Right: callers, callees. Enter: go there. s: source." },
  { id: "flames", title: "Flame graph", show: showFlames, keys: `Arrows: move. Enter: zoom. ${FUNCTION_KEYS}` },
  { id: "source", title: "Source and assembly", show: showSource, keys: "Left, Right: source, assembly. Enter: unfold, or follow a call or jump." },
  ...severalVersions ? [{ id: "comparison", title: "Comparison", show: showComparison, always: true, keys: `Enter: a function's lines, a line's source. ${FUNCTION_KEYS}` }] : [],
  ...data.packed.levelRun[0] ? [{ id: "heap", title: "Heap", show: showHeap, always: true, keys: FUNCTION_KEYS }] : [],
];

const everything = { from: 0, to: data.slices, lane: -1 };
/** @type {Memory | undefined} that of the view on the screen */
let shownMemory;

function isDark() {
  return state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  go({ theme: isDark() ? "light" : "dark" }, true);
}

function showControls() {
  const lanes = data.keys.filter((key) => key.lanes).map((key) => key.name);
  const { command, name, account } = data.versions[state.version];
  document.title = byId("title").textContent = `${command || name} on ${account.recordings[0].host ?? "an unknown host"}`;
  byId("controls").replaceChildren(
    state.lane < 0 ? "" : make("button", { onclick: () => go({ lane: -1 }), title: "Show every lane (Esc)" }, `${laneName(state.lane)} ✕`),
    rangeBox(),
    events.length > 1 ? chooser("Event", events.map((event) => event.name), state.event, (event) => go({ event })) : "",
    hasIdleThreads ? chooser("Idle waits", IDLE_CHOICES, IDLE_CHOICES.indexOf(idleChoice()), (i) => go({ idle: IDLE_CHOICES[i] })) : "",
    severalVersions ? chooser("Version", data.versions.map((version) => version.name), state.version, (version) => go({ version })) : "",
    chooser("Lanes", lanes, lanes.indexOf(state.lanes), (i) => go({ lanes: lanes[i], lane: -1 })),
    keyed("theme", make("button", { onclick: switchTheme, title: "Switch theme (t)" }, isDark() ? "Light" : "Dark")));
}

function scrollers() {
  return [byId("view"), ...byId("view").querySelectorAll(".pane")];
}

/** @param {Element | null} held the control that had the focus, if the view is the same @param {Memory} kept */
function restoreFocus(held, { focus, scrolls }) {
  const view = byId("view");
  for (const body of view.querySelectorAll("tbody")) {
    if (!body.querySelector('[tabindex="0"]')) body.querySelector("[tabindex]")?.setAttribute("tabindex", "0");
  }
  const row = findKeyed(view, focus);
  if (row) makeTabStop(row);
  const control = held instanceof HTMLElement && !held.matches("#view tr") ? findKeyed(document.body, held.dataset.key) : null;
  const first = /** @type {HTMLElement | null} */ (view.querySelector('tr[tabindex="0"], canvas[tabindex]'));
  (control ?? row ?? first ?? view).focus({ preventScroll: true });
  if (row || focus.startsWith("flame")) scrollers().forEach((element, i) => { element.scrollTop = scrolls[i] ?? element.scrollTop; });
  row?.scrollIntoView({ block: "nearest" });
}

function render() {
  const current = views.find((view) => view.id === state.view) ?? views[0];
  const view = byId("view");
  const held = current.id === document.body.dataset.shown ? document.activeElement : null;
  if (shownMemory) shownMemory.scrolls = scrollers().map((element) => element.scrollTop);
  shownMemory = memory();
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  byId("tip").hidden = true;
  byId("status").textContent = "";
  byId("keys").textContent = current.keys;
  byId("tabs").replaceChildren(...views.map((each, i) => {
    const tab = make("button", { title: `Key ${i + 1}`, tabIndex: each === current ? 0 : -1, onclick: () => go({ view: each.id, search: "" }) }, each.title);
    tab.setAttribute("role", "tab");
    tab.setAttribute("aria-selected", String(each === current));
    return tab;
  }));
  showControls();
  view.replaceChildren();
  showTimeline();
  if (!current.always && emptyReason()) view.append(note(emptyReason()));
  else current.show(view);
  restoreFocus(held, shownMemory);
  document.body.dataset.shown = current.id;
}

/** Remembers the row, and spells out its names. @param {FocusEvent} event */
function onFocus({ target }) {
  if (!(target instanceof HTMLTableRowElement)) return;
  makeTabStop(target);
  byId("status").textContent = [...target.querySelectorAll(".name")].map((cell) => cell.getAttribute("title")).join("   ");
  if (byId("view").contains(target)) memory().focus = target.dataset.key ?? "";
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const focus = (/** @type {string} */ key) => {
    const control = findKeyed(document.body, key);
    control?.focus();
    if (control instanceof HTMLInputElement) control.select();
  };
  const isInControl = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  /** @type {Keys} */
  const keys = isInControl ? { Escape: () => { byId("view").focus(); render(); } } : {
    ...Object.fromEntries(views.map((view, i) => [i + 1, () => go({ view: view.id, search: "" })])),
    "/": () => focus("search"), r: () => focus("Time"), g: () => focus("Group by"),
    l: () => focusRows(byId(byId("timeline").contains(document.activeElement) ? "view" : "timeline")),
    e: () => go({ event: (state.event + 1) % events.length || 0 }), v: () => go({ version: (state.version + 1) % data.versions.length }),
    t: switchTheme, Escape: () => go({ ...everything, zoom: 0, search: "" }),
  };
  if (!isPlainKey(event) || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]?.();
}

function followAddress() {
  const { theme } = state;
  readAddress();
  state.theme = theme || state.theme;
  render();
}

loadData().then(async () => {
  makeTimeline();
  addEventListener("popstate", followAddress);
  addEventListener("resize", render);
  addEventListener("keydown", onKey);
  addEventListener("focusin", onFocus);
  followAddress();
  assemblyBytes = await inflate(data.assembly);
  if (state.view === "source") render();
}).catch((error) => {
  byId("view").textContent = `This page cannot be shown (${error}). It needs a browser from 2023 or later.`;
  throw error;
}).finally(() => document.body.removeAttribute("aria-busy"));
