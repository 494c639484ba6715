// Making elements. Text only ever goes in as text.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} label
 * @param {string[]} names
 * @param {number} chosen
 * @param {(index: number) => void} choose
 */
function chooser(label, names, chosen, choose) {
  /** @type {HTMLSelectElement} */
  const select = make("select", { name: label, onchange: () => choose(select.selectedIndex) },
    ...names.map((name, i) => make("option", { selected: i === chosen }, name)));
  return make("label", {}, `${label} `, select);
}

/** @param {string} text */
function numberCell(text) {
  return make("td", { className: "number" }, text);
}

/** @param {string} text @param {string} [className] */
function textCell(text, className = "name") {
  return make("td", { className, title: text }, text);
}

/** @param {number} part @param {number} whole */
function percentText(part, whole) {
  return part ? `${(100 * part / whole).toFixed(1)}%` : "";
}

/** @param {number} part @param {number} whole */
function shareCell(part, whole) {
  const cell = make("td", { className: "number share" }, percentText(part, whole));
  cell.style.setProperty("--part", `${whole ? 100 * part / whole : 0}%`);
  return cell;
}

/** @param {number} weight @param {string} unit */
function weightText(weight, unit) {
  const suffixes = {
    nanoseconds: ["ns", "µs", "ms", "s"],
    bytes: ["B", "KiB", "MiB", "GiB", "TiB"],
  }[unit] ?? ["", "k", "M", "G", "T"];
  let scale = 0;
  for (; Math.abs(weight) >= 999.5 && scale + 1 < suffixes.length; scale++) {
    weight /= unit === "bytes" ? 1024 : 1000;
  }
  return weight ? `${Number(weight.toPrecision(3))} ${suffixes[scale]}` : "";
}

/** Headings that begin with "#" are over numbers. @param {string[]} headings */
function makeTable(headings) {
  const cells = headings.map((text) => make("th",
    { className: text.startsWith("#") ? "number" : "" }, text.replace(/^#/, "")));
  const body = make("tbody");
  return { table: make("table", {}, make("thead", {}, make("tr", {}, ...cells)), body), body, cells };
}

/**
 * A row that the arrow keys reach. `keys` says what other keys do; a click does what Enter does.
 * @param {HTMLElement[]} cells
 * @param {Record<string, () => void>} keys
 */
function activeRow(cells, keys) {
  const row = make("tr", { tabIndex: -1, onclick: () => keys.Enter?.() }, ...cells);
  row.onkeydown = (event) => {
    const step = event.key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling";
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      let next = row[step];
      while (next && !next.hasAttribute("tabindex")) next = next[step];
      if (next instanceof HTMLElement) next.focus();
    } else if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      keys[event.key]();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  };
  return row;
}

/** @param {string} name */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** Sizes a canvas that is in the page, and clears it. @param {HTMLCanvasElement} canvas @param {number} height */
function beginDrawing(canvas, height) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} width
 */
function drawClipped(pen, text, x, y, width) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y - 10, width, 20);
  pen.clip();
  pen.fillText(text.slice(0, width / 4), x, y);
  pen.restore();
}

/** @param {MouseEvent} event @param {string} text */
function showTip(event, text) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: !text });
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
}
