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

/** Names what can have the focus, so that its successor gets it. @template {HTMLElement} E @param {string} key @param {E} element */
function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/** @param {Element} within @param {string | undefined} key */
function findKeyed(within, key) {
  return /** @type {HTMLElement | null} */ (key ? within.querySelector(`[data-key="${CSS.escape(key)}"]`) : null);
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
  return make("label", {}, `${label} `, keyed(label, select));
}

/** @param {string} text */
function note(text) {
  return make("p", { className: "note" }, text);
}

/** @param {string} text */
function hint(text) {
  return make("span", { className: "faint" }, text);
}

/** @param {(Node | string)[]} children */
function bar(...children) {
  return make("div", { className: "bar" }, ...children);
}

/** @param {string} text @param {string} [className] */
function numberCell(text, className = "") {
  return make("td", { className: `number ${className}` }, text);
}

/** @param {string} text @param {string} [title] what it is short for @param {string} [className] */
function textCell(text, title = text, className = "name") {
  return make("td", { className, title }, text);
}

/** @param {number} count */
function countText(count) {
  return count ? String(count).replace(/\B(?=(\d{3})+$)/g, ",") : "";
}

/** @param {number} part @param {number} whole */
function percentText(part, whole) {
  return part ? `${(100 * part / whole).toFixed(1)}%` : "";
}

/** A figure on a bar. @param {number} part @param {number} whole @param {string} [text] */
function shareCell(part, whole, text = percentText(part, whole)) {
  const cell = numberCell(text, "share");
  cell.style.setProperty("--part", `${whole ? 100 * part / whole : 0}%`);
  return cell;
}

/** @param {number} weight @param {string} unit */
function weightText(weight, unit) {
  const suffixes = {
    nanoseconds: [" ns", " µs", " ms", " s"],
    bytes: [" B", " KiB", " MiB", " GiB", " TiB", " PiB"],
  }[unit] ?? ["", " k", " M", " G", " T", " P"];
  let scale = 0;
  for (; weight >= 999.5 && scale + 1 < suffixes.length; scale++) weight /= unit === "bytes" ? 1024 : 1000;
  const digits = (!scale && Number.isInteger(weight)) || weight >= 99.95 ? 0 : weight >= 9.995 ? 1 : 2;
  return weight ? weight.toFixed(digits) + suffixes[scale] : "";
}

/** Headings that begin with "#" are over numbers. @param {string[]} headings */
function makeTable(headings) {
  const cells = headings.map((text) => make("th",
    { className: text.startsWith("#") ? "number" : "" }, text.replace(/^#/, "")));
  const body = make("tbody");
  return { table: make("table", {}, make("thead", {}, make("tr", {}, ...cells)), body), body, cells };
}

/** @typedef {Record<string, (() => void) | undefined>} Keys */

/** @param {KeyboardEvent} event */
function isPlainKey(event) {
  return !event.ctrlKey && !event.metaKey && !event.altKey;
}

/** @param {HTMLElement} row @param {number} steps */
function moveFocus(row, steps) {
  const rows = /** @type {HTMLElement[]} */ ([...row.parentElement?.querySelectorAll("[tabindex]") ?? []]);
  rows[Math.max(0, Math.min(rows.indexOf(row) + steps, rows.length - 1))].focus();
}

/** Tab stops at one row of each table. @param {HTMLElement} row */
function makeTabStop(row) {
  row.parentElement?.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
  row.tabIndex = 0;
}

/** Focuses the row where Tab would stop. @param {Element} within */
function focusRows(within) {
  /** @type {HTMLElement | null} */ (within.querySelector('tr[tabindex="0"], canvas[tabindex]') ?? within.querySelector("tr[tabindex]"))?.focus();
}

/**
 * A row that the arrow keys reach. `keys` says what other keys do; a click does what Enter does.
 * @param {string} key see keyed
 * @param {HTMLElement[]} cells
 * @param {Keys} keys
 */
function activeRow(key, cells, keys) {
  const row = keyed(key, make("tr", { tabIndex: -1, onclick: () => keys.Enter?.() }, ...cells));
  row.onkeydown = (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity }[event.key];
    if (!isPlainKey(event) || !(steps || keys[event.key])) return;
    event.preventDefault();
    event.stopPropagation();
    if (steps) moveFocus(row, steps);
    else keys[event.key]?.();
  };
  return row;
}

/** A row of words across a table. @param {string} key @param {string} text @param {Keys} keys */
function wideRow(key, text, keys) {
  return activeRow(key, [make("td", { className: "faint", colSpan: 99 }, text)], keys);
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
 * Where a name does not fit, its scopes go first.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} width
 */
function drawName(pen, text, x, y, width) {
  const fits = pen.measureText(text).width <= width;
  pen.save();
  pen.beginPath();
  pen.rect(x, y - 10, width, 20);
  pen.clip();
  pen.fillText(fits ? text : text.replace(/^.+(::|\.)(?=[\w~]{2,}(<…>)?$)/, "…"), x, y);
  pen.restore();
}

/** @param {MouseEvent} event @param {string} text */
function showTip(event, text) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: !text });
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
}
