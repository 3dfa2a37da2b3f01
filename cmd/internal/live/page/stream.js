import { explain, Log } from "./log.js";
import { holdsEvents } from "./model.js";
import { Plot } from "./plot.js";
import { byId, showFacts, showText } from "./text.js";

/** @typedef {import("./feed.js").Pipeline} Pipeline */
/** @typedef {import("./feed.js").Result} Result */

const SECONDS_SHOWN = 10, FEWEST_ROWS = 100, ROWS_WITHOUT_RATE = 1000;
const UNMARKED = ["end", "partial", "final"];

/** The watched stream: its state, plots, log and settings. */
export class StreamPanel {
  /** @type {Map<string, Plot>} */ plots = new Map();
  /** @type {import("./feed.js").Standing} */ standing = { state: "" };
  /** Undefined while the service does not answer. @type {import("./feed.js").Overview|undefined} */ overview;
  /** The plots that have had nothing since the stream ended. @type {Set<Plot>} */ finished = new Set();
  lastHeard = 0;
  skipped = 0;
  settingsShown = "";

  /** @param {Pipeline} pipeline @param {string} id empty if no stream is chosen @param {boolean} trial */
  constructor(pipeline, id, trial) {
    const { model, outputs } = pipeline, unit = model.hop_ms === undefined ? "" : "s";
    const captioned = outputs.some((output) => output.captions);
    this.pipeline = pipeline;
    this.id = id;
    this.whenNone = trial ? "its results will appear here" : "the first one will appear here";
    this.whenSilent = trial ? "no results" : "nothing has come lately; waiting for it";
    this.log = new Log(unit, captioned);
    for (const { name, interval, labels, sound } of id ? outputs : []) {
      const port = model.outputs[name], width = port.row.reduce((product, size) => product * size, 1), row = interval || 1;
      if (holdsEvents(port)) continue;
      const span = unit ? Math.max(SECONDS_SHOWN, FEWEST_ROWS * row) : ROWS_WITHOUT_RATE * row;
      this.plots.set(name, new Plot({ title: name, unit, span, width, names: labels, usual: [sound ? -1 : 0, 1], silent: sound }));
    }
    byId("watched").textContent = id || (trial ? "No recording yet" : "No stream yet");
    byId("plots").replaceChildren(...[...this.plots.values()].map((plot) => plot.figure));
    byId("captions").hidden = !id || !captioned;
    byId("log").hidden = !id;
    byId("settings-box").hidden = true;
  }

  /** Takes what a new feed recalls, less what the one before it brought. @param {Pipeline} pipeline @param {Result[]} history */
  catchUp(pipeline, history) {
    this.pipeline = pipeline;
    this.standing = { state: "" };
    this.show({ results: history.filter(({ heard = 0 }) => heard > this.lastHeard) });
  }

  /** @param {import("./feed.js").Frame} frame */
  show({ results = [], skipped = 0, standing }) {
    for (const result of results) {
      if (result.point) this.plot(result.output, result.point);
      else this.note(result);
      this.lastHeard = result.heard ?? this.lastHeard;
    }
    this.skipped += skipped;
    this.standing = standing ?? this.standing;
    this.showState();
  }

  /** @param {string} name @param {import("./feed.js").Point} point */
  plot(name, { step, rows, low, high, clock = 0, epoch }) {
    const plot = this.plots.get(name), output = this.pipeline.outputs.find((output) => output.name === name);
    if (!plot || !output) return;
    const interval = output.interval || 1, from = clock + output.start + step * interval;
    if (this.finished.delete(plot)) plot.rewind(from);
    [plot.epoch, plot.whole] = [epoch, false];
    plot.add({ from, to: from + rows * interval, low, high });
  }

  /** @param {Result} result */
  note(result) {
    const { event, status } = result;
    this.log.add(result);
    for (const plot of this.plots.values()) {
      if (status?.event === "end" || status?.event === "error") {
        this.finished.add(plot);
        plot.whole = true;
        plot.redraw();
      } else if (event && !UNMARKED.includes(event.event)) {
        if (this.finished.delete(plot)) plot.rewind(event.time);
        plot.mark(event.time, event.label);
      }
    }
  }

  /** @param {import("./feed.js").Overview} [overview] */
  locate(overview) {
    this.overview = overview;
    this.showState();
    const { settings, elsewhere } = overview?.watched ?? {};
    if (settings || elsewhere) this.showSettings(settings ?? {}); // A busy worker may leave them out.
  }

  showState() {
    const { overview, standing: { cause } } = this, { open, elsewhere, unheard } = overview?.watched ?? {};
    let state = this.standing.state || (open ? "open" : ""); // It may have given no result yet.
    if (!overview && state === "open") state = "";
    showText("state", state);
    byId("state").dataset.state = state;
    showText("cause", cause && cause.event !== "end" ? explain(cause) : unheard ? `Another process serves this stream, and ${unheard}.` : "");
    const plotless = this.plots.size > 0 && [...this.plots.values()].every((plot) => plot.figure.hidden);
    showText("stream-note", [
      !this.id && this.whenNone,
      this.id && overview && !state && !unheard && this.whenSilent,
      elsewhere && !overview?.problem && "served by another process",
      plotless && state === "ended" && "no plot of it is kept",
      this.skipped > 0 && `${this.skipped} results came too fast to show`,
    ].filter(Boolean).join("; "));
  }

  /** Those that differ from the pipeline's come first. @param {import("./feed.js").Settings} settings */
  showSettings(settings) {
    if (this.settingsShown === JSON.stringify(settings)) return;
    this.settingsShown = JSON.stringify(settings);
    const usual = this.pipeline.settings ?? {}, all = Object.entries(settings);
    const own = all.filter(([name, value]) => value !== usual[name]), rest = all.filter(([name, value]) => value === usual[name] && value !== "null");
    byId("settings-box").hidden = all.length === 0;
    showText("settings-note", own.map(([name, value]) => `${name} ${value}`).join(", ") || "as in the pipeline");
    showFacts("settings", Object.fromEntries([...own.map(([name, value]) => [name, `${value} (pipeline: ${usual[name]})`]), ...rest]));
  }
}
