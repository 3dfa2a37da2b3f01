import { element, rounded } from "./text.js";

/** @typedef {import("./feed.js").Point} Point */
/** @typedef {{x: (step: number) => number, y: (value: number) => number, low: number, high: number}} Scale */

const MAX_LINES = 8;
const MAX_MARKS = 200;
const MARGIN = { left: 52, right: 12, top: 18, bottom: 20 };

/** Round values that cut a range into about so many parts.
 * @param {number} low @param {number} high @param {number} parts @returns {number[]} */
function ticks(low, high, parts) {
  const rough = (high - low) / parts, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => 1.5 * factor * power >= rough) ?? 10), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** Writes a value about as finely as the plot shows it, so that a caption does not jitter.
 * @param {number|null} value @param {Scale} scale @returns {string} */
function reading(value, { low, high }) {
  if (value === null) return "not finite";
  const decimals = 3 - Math.floor(Math.log10(high - low));
  return decimals > 8 || Math.abs(value) >= 1e6 ? rounded(value) : value.toFixed(Math.max(decimals, 0));
}

/** A scrolling plot: a line for each column, or a heat map if there are many. */
export class Plot {
  /** @type {Point[]} */ points = [];
  /** @type {{seconds: number, label: string}[]} */ marks = [];
  canvas = document.createElement("canvas");
  caption = element("figcaption");
  figure = element("figure", this.caption, this.canvas);
  pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
  drawDue = false;

  /**
   * @param {{title: string, hertz: number, span: number, width: number, names?: string[], fromZero?: boolean}} options
   *   hertz is steps per second, or 0 if unknown; span is the steps shown; width is the values in a row.
   */
  constructor(options) {
    this.options = options;
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `Plot of ${options.title}`);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** @param {Point} point */
  add(point) {
    if (point.step <= (this.points.at(-1)?.step ?? -1)) this.clear();
    this.points.push(point);
    while (this.points[0].step < point.step - this.options.span) this.points.shift();
    this.redraw();
  }

  /** @param {number} seconds @param {string} label */
  mark(seconds, label) {
    if (this.marks.push({ seconds, label }) > MAX_MARKS) this.marks.shift();
    this.redraw();
  }

  clear() {
    this.points = [];
    this.marks = [];
    this.redraw();
  }

  redraw() {
    if (this.drawDue) return;
    this.drawDue = true;
    requestAnimationFrame(() => {
      this.drawDue = false;
      this.draw();
    });
  }

  /** @param {string} name @returns {string} */
  colour(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  }

  draw() {
    const { canvas, pen, options } = this, width = canvas.clientWidth, height = canvas.clientHeight;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const right = width - MARGIN.right, bottom = height - MARGIN.bottom, last = this.points.at(-1);
    const heat = options.width > MAX_LINES, [low, high] = this.range(heat);
    const start = Math.max((last ? last.step + last.rows : 0) - options.span, 0);
    const [floor, ceiling] = heat ? [0, options.width] : [low, high];
    /** @type {Scale} */
    const scale = {
      x: (step) => MARGIN.left + ((step - start) / options.span) * (right - MARGIN.left),
      y: (value) => bottom - ((value - floor) / (ceiling - floor)) * (bottom - MARGIN.top),
      low, high,
    };
    this.writeCaption(heat, scale);
    if (!last || right <= MARGIN.left) return;

    const perUnit = options.hertz || 1, [rule, faint] = [this.colour("rule"), this.colour("faint")];
    pen.textAlign = "right";
    for (const value of ticks(floor, ceiling, height / 40)) {
      pen.fillStyle = rule;
      pen.fillRect(MARGIN.left, Math.round(scale.y(value)), right - MARGIN.left, 1);
      pen.fillStyle = faint;
      pen.fillText(rounded(value, 5), MARGIN.left - 6, scale.y(value) + 4);
    }
    pen.textAlign = "center";
    for (const at of ticks(start / perUnit, (start + options.span) / perUnit, width / 100)) {
      const label = `${Number(at.toFixed(3))}${options.hertz ? " s" : ""}`;
      pen.fillText(label, Math.min(scale.x(at * perUnit), width - pen.measureText(label).width / 2), height - 4);
    }
    pen.rect(MARGIN.left, 0, right - MARGIN.left, bottom + 2);
    pen.clip();
    if (heat) this.drawHeat(scale);
    else this.drawLines(scale);
    if (options.hertz) this.drawMarks(scale, bottom);
  }

  /** @param {boolean} heat @returns {[number, number]} */
  range(heat) {
    let low = this.options.fromZero ? 0 : Infinity, high = -Infinity;
    for (const point of this.points) {
      for (const value of heat ? point.high : point.low) low = Math.min(low, value ?? low);
      for (const value of point.high) high = Math.max(high, value ?? high);
    }
    if (low > high) return [0, 1];
    const room = high > low ? (heat ? 0 : (high - low) / 20) : Math.abs(high) / 10 || 1;
    return [this.options.fromZero ? 0 : low - room, high + room];
  }

  /** @param {boolean} heat @param {Scale} scale */
  writeCaption(heat, scale) {
    const { title, names, hertz } = this.options, last = this.points.at(-1);
    const parts = [element("strong", title), ...(hertz ? [] : [element("span", "by step")])];
    if (!last) parts.push(element("span", "nothing yet"));
    else if (heat) parts.push(element("span", `${this.options.width} values a row, from ${rounded(scale.low)} (faint) to ${rounded(scale.high)} (strong)`));
    else last.high.forEach((value, column) => {
      const name = last.high.length > 1 ? `column ${column}:` : "now";
      const entry = element("span", `━ ${names?.[column] ?? `${name} ${reading(value, scale)}`}`);
      entry.style.color = `var(--line-${column})`;
      parts.push(entry);
    });
    this.caption.replaceChildren(...parts);
  }

  /** A line breaks where rows are missing or not finite. @param {Scale} scale */
  drawLines({ x, y }) {
    const { pen } = this;
    pen.lineWidth = 1.5;
    pen.lineJoin = pen.lineCap = "round";
    for (let column = 0; column < this.options.width; column++) {
      pen.strokeStyle = this.colour(`line-${column}`);
      pen.beginPath();
      let due = -1;
      for (const { step, rows, low: { [column]: low }, high: { [column]: high } } of this.points) {
        if (low == null || high == null) continue;
        if (step !== due) pen.moveTo(x(step) - 0.1, y(low));
        pen.lineTo(x(step), y(low));
        pen.lineTo(x(step), y(high));
        due = step + rows;
      }
      pen.stroke();
    }
  }

  /** Paints a pixel for each value and stretches them, which is far cheaper than a rectangle each.
   * @param {Scale} scale */
  drawHeat({ x, y, low, high }) {
    const { points, pen } = this, first = points[0], last = points[points.length - 1];
    const rows = points.reduce((most, point) => Math.max(most, point.rows), 1), cell = (/** @type {Point} */ point) => Math.round((point.step - first.step) / rows);
    const image = new ImageData(cell(last) + 1, last.high.length);
    for (const point of points) {
      point.high.forEach((value, column) => {
        image.data[4 * ((image.height - 1 - column) * image.width + cell(point)) + 3] = (255 * ((value ?? low) - low)) / (high - low);
      });
    }
    const sheet = new OffscreenCanvas(image.width, image.height);
    const brush = /** @type {OffscreenCanvasRenderingContext2D} */ (sheet.getContext("2d"));
    brush.putImageData(image, 0, 0);
    brush.globalCompositeOperation = "source-in";
    brush.fillStyle = this.colour("line-0");
    brush.fillRect(0, 0, image.width, image.height);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(sheet, x(first.step), MARGIN.top, x(last.step + last.rows) - x(first.step), y(0) - MARGIN.top);
  }

  /** A label is left out where it would run into the one before. @param {Scale} scale @param {number} bottom */
  drawMarks({ x }, bottom) {
    const { pen } = this;
    pen.fillStyle = this.colour("faint");
    pen.textAlign = "left";
    let free = MARGIN.left;
    for (const { seconds, label } of this.marks) {
      const at = Math.round(x(seconds * this.options.hertz)), short = label.slice(0, 24);
      pen.fillRect(at, MARGIN.top - 4, 1, bottom - MARGIN.top + 4);
      if (at < free) continue;
      pen.fillText(short, at, MARGIN.top - 7);
      free = at + pen.measureText(short).width + 6;
    }
  }
}
