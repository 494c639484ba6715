// Activity over time, by thread or CPU. Dragging picks a range, and a lane's name picks the lane.

const TIMELINE = { gutter: 170, lane: 18, axis: 18, mostLanes: 64 };

/** @typedef {{name: string, sum: number, busy: Float32Array, waiting: Float32Array}} Lane */
const timeline = {
  key: "",
  /** @type {Lane[]} */
  lanes: [],
  /** @type {string[]} the mark in each slice */
  marks: [],
};

function sumLanes() {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  const laneOfTrack = data.tracks.map((track) => {
    const name = laneOf(track);
    if (!lanes.has(name)) lanes.set(name, { name, sum: 0, busy: new Float32Array(0), waiting: new Float32Array(0) });
    return /** @type {Lane} */ (lanes.get(name));
  });
  const { tickSlice, tickSite, tickTrack, siteColumn } = packed;
  const weights = new Float32Array(packed.tickWeight.buffer);
  // Where there are waits, time on the CPU is drawn against them.
  const busyEvent = events.some((event) => event.waits) ? "running" : currentEvent().event;
  const roles = Uint8Array.from(data.columns, (column) =>
    column.version !== currentVersion() ? 0 : column.waits ? 2 : Number(column.event === busyEvent));
  const marked = new Int32Array(data.slices).fill(-1);
  const sampled = new Uint8Array(data.slices);
  const hasMark = Uint8Array.from(data.tracks, (track) => Number(track.mark !== ""));
  const trackSums = new Float64Array(data.tracks.length);
  for (let i = 0; i < weights.length; i++) {
    if (roles[siteColumn[tickSite[i]]]) trackSums[tickTrack[i]] += weights[i];
  }
  trackSums.forEach((sum, track) => { laneOfTrack[track].sum += sum; });
  timeline.lanes = [...lanes.values()].filter((lane) => lane.sum).sort((a, b) => b.sum - a.sum).slice(0, TIMELINE.mostLanes);
  for (const lane of timeline.lanes) {
    lane.busy = new Float32Array(data.slices);
    lane.waiting = new Float32Array(data.slices);
  }
  for (let i = 0; i < weights.length; i++) {
    const role = roles[siteColumn[tickSite[i]]];
    const lane = laneOfTrack[tickTrack[i]];
    if (role && lane.busy.length) (role === 1 ? lane.busy : lane.waiting)[tickSlice[i]] += weights[i];
    if (role) sampled[tickSlice[i]] = 1;
    if (role && hasMark[tickTrack[i]]) marked[tickSlice[i]] = tickTrack[i];
  }
  if (state.lanes === "cpu") timeline.lanes.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  timeline.marks = Array.from(marked, (track) => data.tracks[track]?.mark ?? "");
  // A mark goes on through slices with no samples, if it is the same beyond them.
  for (let slice = 1, last = 0; slice < data.slices; slice++) {
    if (!sampled[slice]) continue;
    if (timeline.marks[slice] === timeline.marks[last]) timeline.marks.fill(timeline.marks[last], last, slice);
    last = slice;
  }
}

/** Sums slices into `count` wider ones. @param {Float32Array} values @param {number} count */
function coarsen(values, count) {
  const wider = new Float32Array(count);
  values.forEach((value, slice) => { wider[Math.floor(slice * count / data.slices)] += value; });
  return wider;
}

/** @param {CanvasRenderingContext2D} pen @param {number} width */
function drawLanes(pen, width) {
  const bars = sums.versions[currentVersion()].count > 20000 ? 500 : 200;
  const step = width / bars;
  const series = timeline.lanes.map((lane) => [coarsen(lane.busy, bars), coarsen(lane.waiting, bars)]);
  const highest = Math.max(...series.map(([busy, waiting]) => Math.max(...busy.map((value, i) => value + waiting[i]))));
  const colours = [`rgb(${colour("--heat")})`, colour("--wait")];
  timeline.lanes.forEach((lane, row) => {
    const bottom = TIMELINE.axis + (row + 1) * TIMELINE.lane - 1;
    const scale = (TIMELINE.lane - 2) / highest;
    pen.globalAlpha = !state.lane || state.lane === lane.name ? 1 : 0.3;
    pen.fillStyle = colour("--ink");
    drawClipped(pen, lane.name, 14, bottom - 7, TIMELINE.gutter - 20);
    series[row].forEach((values, kind) => {
      pen.fillStyle = colours[kind];
      values.forEach((value, i) => pen.fillRect(TIMELINE.gutter + i * step,
        bottom - kind * series[row][0][i] * scale, step + 0.5, -value * scale));
    });
  });
  pen.globalAlpha = 1;
}

/** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height */
function drawAxis(pen, width, height) {
  const duration = data.slices * data.sliceTime;
  const power = 10 ** Math.floor(Math.log10(duration / 3));
  const step = power * (duration / power > 15 ? 2 : 1);
  pen.fillStyle = colour("--faint");
  for (let time = Math.ceil(data.start / step) * step; time < data.start + duration; time += step) {
    const x = TIMELINE.gutter + width * (time - data.start) / duration;
    pen.fillRect(x, 4, 1, TIMELINE.axis - 6);
    pen.fillText(timeText(time, step), x + 4, 10);
  }
  pen.fillStyle = colour("--accent");
  for (let slice = 0, last = "", free = 0; slice < data.slices; slice++) {
    const mark = timeline.marks[slice];
    const x = TIMELINE.gutter + width * slice / data.slices;
    if (mark) pen.fillRect(x, height - 16, width / data.slices + 0.5, 2);
    if (mark && mark !== last && x >= free) {
      pen.fillRect(x, height - 16, 1, 14);
      drawClipped(pen, mark, x + 4, height - 7, 160);
      free = x + Math.min(pen.measureText(mark).width, 160) + 10;
    }
    last = mark || last;
  }
}

/** @param {HTMLCanvasElement} canvas @param {number} from @param {number} to */
function drawTimeline(canvas, from, to) {
  const rows = timeline.lanes.length + Number(timeline.marks.some(Boolean));
  const height = TIMELINE.axis + rows * TIMELINE.lane + 2;
  const pen = beginDrawing(canvas, height);
  const width = canvas.clientWidth - TIMELINE.gutter;
  drawLanes(pen, width);
  drawAxis(pen, width, height);
  pen.fillStyle = colour("--paper");
  pen.globalAlpha = 0.7;
  pen.fillRect(TIMELINE.gutter, 0, width * from / data.slices, height);
  pen.fillRect(TIMELINE.gutter + width * to / data.slices, 0, width, height);
}

/** The arrows move the range, and with Shift its end. @param {KeyboardEvent} event */
function moveRange(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  const shift = step * data.slices / 50;
  const to = Math.min(Math.max(state.to + shift, event.shiftKey ? state.from + 1 : state.to - state.from), data.slices);
  go({ from: event.shiftKey ? state.from : state.from + to - state.to, to });
}

function makeTimeline() {
  const canvas = make("canvas", { tabIndex: 0, onkeydown: moveRange });
  const sliceAt = (/** @type {MouseEvent} */ event) => Math.round(Math.min(Math.max(
    (event.offsetX - TIMELINE.gutter) / (canvas.clientWidth - TIMELINE.gutter), 0), 1) * data.slices);
  canvas.onpointerdown = (down) => {
    const name = timeline.lanes[Math.floor((down.offsetY - TIMELINE.axis) / TIMELINE.lane)]?.name ?? "";
    if (down.offsetX < TIMELINE.gutter) return go({ lane: name === state.lane ? "" : name });
    const anchor = sliceAt(down);
    const range = (/** @type {MouseEvent} */ event) => ({ from: Math.min(anchor, sliceAt(event)), to: Math.max(anchor, sliceAt(event)) });
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => drawTimeline(canvas, range(event).from, range(event).to);
    canvas.onpointerup = (event) => {
      const { from, to } = range(event);
      canvas.onpointermove = canvas.onpointerup = null;
      go(to - from > 2 ? { from, to } : { from: 0, to: data.slices });
    };
  };
  return byId("timeline").appendChild(canvas);
}

function showTimeline() {
  const key = JSON.stringify([state.event, state.version, state.lanes]);
  if (key !== timeline.key) sumLanes();
  timeline.key = key;
  drawTimeline(byId("timeline").querySelector("canvas") ?? makeTimeline(), state.from, state.to);
}
