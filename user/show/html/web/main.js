// The frame round the views, and the keys that work everywhere.

const views = [
  { id: "summary", title: "Summary", show: showSummary },
  { id: "table", title: "Table", show: showTable },
  { id: "top-down", title: "Top-down", show: showTopDown },
  { id: "bottom-up", title: "Bottom-up", show: showBottomUp },
  { id: "callers", title: "Callers and callees", show: showCallers },
  { id: "flames", title: "Flame graph", show: showFlames },
  { id: "source", title: "Source and assembly", show: showSource },
  ...data.comparisons.length ? [{ id: "comparison", title: "Comparison", show: showComparison }] : [],
  ...data.heap.length ? [{ id: "heap", title: "Heap", show: showHeap }] : [],
];

const wholeRecording = { from: 0, to: data.slices, lane: "" };

function isDark() {
  return state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  go({ theme: isDark() ? "light" : "dark" });
}

function showControls() {
  const time = (/** @type {number} */ slice) => timeText(timeAt(slice), (state.to - state.from) * data.sliceTime / 10 || 1);
  const filters = [state.from || state.to < data.slices ? `${time(state.from)} to ${time(state.to)}` : "", state.lane].filter(Boolean);
  const lanes = Object.keys(trackNames);
  byId("controls").replaceChildren(
    filters.length ? make("button", { onclick: () => go(wholeRecording), title: "Show everything (Esc)" }, `${filters.join(", ")} ✕`) : "",
    events.length > 1 ? chooser("Event", events.map((event) => event.event), state.event, (event) => go({ event })) : "",
    data.versions.length > 1 ? chooser("Version", data.versions.map((version) => version.name), currentVersion(), (version) => go({ version })) : "",
    chooser("Lanes", lanes, lanes.indexOf(state.lanes), (i) => go({ lanes: lanes[i], lane: "" })),
    make("button", { onclick: switchTheme, title: "Switch theme (t)" }, isDark() ? "Light" : "Dark"));
}

function render() {
  const current = views.find((view) => view.id === state.view) ?? views[0];
  const view = byId("view");
  const inView = document.activeElement === document.body || view.contains(document.activeElement);
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  byId("tip").hidden = true;
  byId("tabs").replaceChildren(...views.map((each, i) => make("button",
    { role: "tab", ariaSelected: String(each === current), title: `Key ${i + 1}`, onclick: () => go({ view: each.id }) }, each.title)));
  updateSums();
  showControls();
  showTimeline();
  view.replaceChildren();
  current.show(view);
  const start = view.querySelector("tr.chosen") ?? view.querySelector("tr[tabindex], .flames");
  if (start instanceof HTMLElement) start.tabIndex = 0;
  if (start instanceof HTMLElement && inView) start.focus({ preventScroll: true });
  document.body.dataset.shown = current.id;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key === "/") {
    byId("view").querySelector("input")?.focus();
    event.preventDefault();
  } else if (event.key === "Escape") {
    go({ ...wholeRecording, zoom: 0, search: "" });
  } else if (event.key === "t") {
    switchTheme();
  } else if (views[Number(event.key) - 1]) {
    go({ view: views[Number(event.key) - 1].id });
  }
}

function followAddress() {
  readAddress();
  render();
}

loadData().then(() => {
  const [first] = data.account.recordings;
  document.title = byId("title").textContent = `${first.command ?? data.versions[0].name} on ${first.host ?? "an unknown host"}`;
  defaults.version = data.versions.length - 1;
  addEventListener("popstate", followAddress);
  addEventListener("resize", render);
  addEventListener("keydown", onKey);
  followAddress();
}).catch((error) => {
  byId("view").textContent = `This page cannot be shown (${error}). It needs a browser from 2023 or later.`;
  throw error;
});
