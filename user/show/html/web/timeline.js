// Activity over time, in lanes. Dragging picks a range, and a lane's name picks the lane.

const TIMELINE = { gutter: 170, lane: 18, axis: 18, mostLanes: 64, bars: 300 };
const BAR_SLICES = Math.ceil(data.slices / TIMELINE.bars);
const BARS = Math.ceil(data.slices / BAR_SLICES);

/** @typedef {{value: number, bars: Float64Array[]}} Lane `bars` has the busy ones, and the waiting */

function laneKey() {
  return /** @type {Key} */ (keyNamed(state.lanes));
}

/** @param {number} value */
function laneName(value) {
  const text = valueText(laneKey(), value);
  return laneKey().form === "number" ? `${state.lanes} ${text}` : text;
}

/** For each track: 1 if it is drawn as busy, 2 as waiting, or 0. Where there are waits, time on the CPU is drawn against them. */
function trackRoles() {
  const isTimed = events.some((event) => event.kind === "running");
  const roles = data.columns.map(({ version, kind, name }) =>
    version !== state.version ? 0 : kind === "wait" ? 2 : Number(isTimed ? kind === "running" : name === currentEvent().name));
  return packed.trackColumn.map((column) => roles[column]);
}

/** The lanes' values, busiest first. */
const rankedLanes = cached(() => [state.event, state.version, state.lanes], () => {
  const [{ tickTrack }, { tickWeight }, values, roles] = [packed, wide, packed[`by ${state.lanes}`], trackRoles()];
  const ofTrack = new Float64Array(roles.length);
  for (let i = 0; i < tickTrack.length; i++) ofTrack[tickTrack[i]] += tickWeight[i];
  /** @type {Map<number, number[]>} */
  const lanes = new Map();
  roles.forEach((role, track) => {
    const sums = lanes.get(values[track]) ?? [0, 0, 0];
    sums[role] += ofTrack[track];
    if (role) lanes.set(values[track], sums);
  });
  return [...lanes].sort(([, a], [, b]) => b[1] - a[1] || b[2] - a[2]).map(([value]) => value);
});

/** The busiest, and the chosen one. */
function shownLanes() {
  const values = rankedLanes().slice(0, TIMELINE.mostLanes);
  if (state.lanes === "cpu") values.sort((a, b) => packed.valueNumber[a] - packed.valueNumber[b]);
  return state.lane < 0 || values.includes(state.lane) ? values : [state.lane, ...values];
}

/** Adds the spans, at a cost that does not grow with their length. @param {(Float64Array | undefined)[]} barsOfTrack */
function spreadSpans(barsOfTrack) {
  const { spanStart, tickWeight } = wide;
  const length = BAR_SLICES * data.sliceTime;
  /** @type {Map<Float64Array, Float64Array>} how many more fill each bar than the one before */
  const slopes = new Map();
  spanStart.forEach((start, span) => {
    const i = tickWeight.length - spanStart.length + span;
    const bars = barsOfTrack[packed.tickTrack[i]];
    if (!bars) return;
    const slope = slopes.get(bars) ?? new Float64Array(BARS + 1);
    slopes.set(bars, slope);
    for (const [time, sign] of [[start, 1], [start + tickWeight[i], -1]]) {
      const at = Math.max(time - data.start, 0) / length;
      if (at >= BARS) continue;
      bars[Math.floor(at)] += sign * length * (1 - at % 1);
      slope[Math.floor(at) + 1] += sign;
    }
  });
  for (const [bars, slope] of slopes) {
    for (let i = 0, level = 0; i < BARS; i++) bars[i] += length * (level += slope[i]);
  }
}

const timeline = cached(() => [state.event, state.version, state.lanes, shownLanes()], () => {
  const [{ tickSlice, tickTrack }, { tickWeight, spanStart }, roles] = [packed, wide, trackRoles()];
  /** @type {Map<number, Lane>} */
  const lanes = new Map(shownLanes().map((value) => [value, { value, bars: [new Float64Array(BARS), new Float64Array(BARS)] }]));
  const barsOfTrack = Array.from(packed[`by ${state.lanes}`], (value, track) => lanes.get(value)?.bars[roles[track] - 1]);
  const markOfTrack = packed["by mark"].map((value) => packed.valueText[value]);
  const marks = new Int32Array(data.slices).fill(-1);
  for (let i = 0; i < tickSlice.length; i++) {
    const track = tickTrack[i];
    const bars = barsOfTrack[track];
    if (bars && i < tickSlice.length - spanStart.length) bars[tickSlice[i] / BAR_SLICES | 0] += tickWeight[i];
    if (roles[track] && marks[tickSlice[i]] <= 0) marks[tickSlice[i]] = markOfTrack[track];
  }
  spreadSpans(barsOfTrack);
  // A mark goes on through slices with no samples, if it is the same beyond them.
  for (let slice = 1, last = 0; slice < data.slices; slice++) {
    if (marks[slice] < 0) continue;
    if (marks[slice] === marks[last]) marks.fill(marks[last], last, slice);
    last = slice;
  }
  return { lanes: [...lanes.values()], marks: Array.from(marks, (text) => data.texts[text] ?? "") };
});

/** @param {HTMLCanvasElement} canvas @param {Lane[]} lanes */
function drawLanes(canvas, lanes) {
  const pen = beginDrawing(canvas, lanes.length * TIMELINE.lane);
  const step = canvas.clientWidth * BAR_SLICES / data.slices;
  // A few tall bars are clipped, rather than flattening all the others.
  const heights = Float64Array.from(lanes.flatMap(({ bars: [busy, waiting] }) => [...busy.map((value, i) => value + waiting[i])]).filter((value) => value > 0.5)).sort();
  const highest = heights[Math.floor(heights.length * 0.98)];
  const scale = (TIMELINE.lane - 2) / highest;
  [`rgb(${colour("--heat")})`, colour("--wait")].forEach((fill, kind) => lanes.forEach(({ value, bars }, row) => {
    pen.fillStyle = fill;
    pen.globalAlpha = state.lane < 0 || state.lane === value ? 1 : 0.3;
    pen.beginPath();
    bars[kind].forEach((weight, i) => {
      const below = Math.min(kind * bars[0][i], highest);
      if (weight) pen.rect(i * step, (row + 1) * TIMELINE.lane - 1 - below * scale, step, -Math.min(weight, highest - below) * scale);
    });
    pen.fill();
  }));
}

/** The times, and beneath them the marks. @param {HTMLCanvasElement} canvas @param {string[]} marks */
function drawAxis(canvas, marks) {
  const pen = beginDrawing(canvas, TIMELINE.axis * (marks.some(Boolean) ? 2 : 1));
  const width = canvas.clientWidth;
  const duration = data.slices * data.sliceTime;
  const power = 10 ** Math.max(Math.floor(Math.log10(duration / 3)), 0);
  const step = power * (duration / power > 12 ? duration / power > 24 ? 5 : 2 : 1);
  pen.fillStyle = colour("--faint");
  for (let time = Math.ceil(data.start / step) * step; time < data.start + duration; time += step) {
    const x = width * (time - data.start) / duration;
    pen.fillRect(x, 4, 1, TIMELINE.axis - 6);
    pen.fillText(`${secondsText(time) || 0} s`, x + 4, 10);
  }
  pen.fillStyle = colour("--accent");
  for (let slice = 0, last = "", free = 0; slice < data.slices; slice++) {
    const mark = marks[slice];
    const x = width * slice / data.slices;
    if (mark) pen.fillRect(x, TIMELINE.axis, width / data.slices + 0.5, 2);
    if (mark && mark !== last && x >= free) {
      pen.fillRect(x, TIMELINE.axis, 1, 14);
      drawName(pen, mark, x + 4, 1.5 * TIMELINE.axis + 1, 160);
      free = x + Math.min(pen.measureText(mark).width, 160) + 10;
    }
    last = mark || last;
  }
}

/** Dims what is outside a range. @param {{from: number, to: number}} range */
function shadeTimeline({ from, to }) {
  byId("timeline").style.setProperty("--from", `${100 * from / data.slices}%`);
  byId("timeline").style.setProperty("--to", `${100 * to / data.slices}%`);
}

/** The arrows move the range, and with Shift its end. @param {KeyboardEvent} event */
function moveRange(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || !isPlainKey(event)) return;
  const shift = step * Math.ceil(Math.min(data.slices / 50, (state.to - state.from) / 2));
  const to = Math.min(Math.max(state.to + shift, event.shiftKey ? state.from + 1 : state.to - state.from), data.slices);
  event.preventDefault();
  go({ from: event.shiftKey ? state.from : state.from + to - state.to, to }, event.repeat);
}

/** @param {HTMLElement} plot */
function offerDragging(plot) {
  const sliceAt = (/** @type {MouseEvent} */ event) => {
    const { left, width } = plot.getBoundingClientRect();
    return Math.round(Math.min(Math.max((event.clientX - left) / width, 0), 1) * data.slices);
  };
  plot.onpointerdown = (down) => {
    const anchor = sliceAt(down);
    const range = (/** @type {MouseEvent} */ event) => ({ from: Math.min(anchor, sliceAt(event)), to: Math.max(anchor, sliceAt(event)) });
    plot.setPointerCapture(down.pointerId);
    plot.onpointermove = (event) => shadeTimeline(range(event));
    plot.onpointerup = (event) => {
      plot.onpointermove = plot.onpointerup = null;
      go(Math.abs(event.clientX - down.clientX) > 2 && sliceAt(event) !== anchor ? range(event) : { from: 0, to: data.slices });
    };
  };
}

/** The range as `--time` takes it, which can be typed over. */
function rangeBox() {
  const end = state.to < data.slices ? timeAt(state.to) : data.until;
  const value = state.from || state.to < data.slices ? `${secondsText(timeAt(state.from))}-${end ? secondsText(end) : ""}` : "";
  const box = make("input", { name: "Time", size: 15, placeholder: "FROM-TO ( r )", title: "Seconds, as for --time", value });
  box.oninput = () => box.setCustomValidity("");
  box.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const typed = /^\s*([\d.]*)\s*-\s*([\d.]*)\s*$/.exec(box.value || "-") ?? [];
    const [from, to] = [typed[1] || 0, typed[2] || Infinity].map((seconds) =>
      Math.min(Math.max(Math.round((Number(seconds) * 1e9 - data.start) / data.sliceTime), 0), data.slices));
    if (!typed.length || !(from < to)) {
      box.setCustomValidity(`Give seconds as FROM-TO, within ${secondsText(data.start) || 0}-${secondsText(timeAt(data.slices))}.`);
      box.reportValidity();
      return;
    }
    go({ from, to });
    focusRows(byId("view"));
  };
  return make("label", {}, "Time ", keyed("Time", box));
}

const drawTimeline = cached(() => [state.event, state.version, state.lanes, state.lane, isDark(), innerWidth, innerHeight, devicePixelRatio], () => {
  const { lanes, marks } = timeline();
  const hidden = rankedLanes().filter((value) => value !== state.lane).length + Number(state.lane >= 0) - lanes.length;
  const rows = lanes.map(({ value }) => Object.assign(
    activeRow(`lane ${value}`, [textCell(laneName(value), laneName(value), "")], { Enter: () => go({ lane: value === state.lane ? -1 : value }) }),
    { className: value === state.lane ? "chosen" : "" }));
  if (hidden > 0) rows.push(activeRow("lanes more", [textCell(`⋯ ${countText(hidden)} more`, "", "faint")], { Enter: () => go({ view: "table", by: state.lanes, lane: -1, sort: "" }) }));
  byId("lane-names").replaceChildren(...rows);
  if (rows.length) makeTabStop(rows.find((row) => row.className === "chosen") ?? rows[0]);
  drawAxis(/** @type {HTMLCanvasElement} */ (byId("axis")), marks);
  drawLanes(/** @type {HTMLCanvasElement} */ (byId("lanes")), lanes);
});

function showTimeline() {
  drawTimeline();
  shadeTimeline(state);
}

function makeTimeline() {
  byId("timeline").onkeydown = moveRange;
  for (const plot of byId("timeline").querySelectorAll(".plot")) offerDragging(/** @type {HTMLElement} */ (plot));
}
