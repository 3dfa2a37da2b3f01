// Keeps one feed open for the pipeline and stream that the URL's fragment names.
import { frames, Refusal } from "./feed.js";
import { LatencyPanel } from "./latency.js";
import { StreamList } from "./list.js";
import { showModel } from "./model.js";
import { StreamPanel } from "./stream.js";
import { byId, field, fragment, showText } from "./text.js";
import { offerTrial } from "./trial.js";

const RETRY_MS = 1000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @typedef {{pipeline: import("./feed.js").Pipeline, list: StreamList, latency: LatencyPanel, stream: StreamPanel}} Panels */

let feed = new AbortController();
/** @type {Panels|undefined} */ let panels;
/** Set from a service's last frame until another answers. */
let stopped = false;
/** Set while a new take awaits its panel. A demo that was restarted gives out the same ids again. */
let fresh = false;

/** @param {string} text @param {"live"|"troubled"|"lost"} state */
function showConnection(text, state) {
  showText("connection", text);
  document.body.dataset.connection = state;
  document.title = [state === "lost" && "Offline", panels?.stream.id, panels?.pipeline.model.name, "Pulsed"].filter(Boolean).join(" · ");
}

/** Panels stay while they show the same thing, so that a reconnect keeps the log and the plots.
 * @param {import("./feed.js").Greeting} greeting @returns {Panels} */
function begin({ pipelines, pipeline: prefix, stream: id, notice, history, trial }) {
  const pipeline = pipelines.find((p) => p.in === prefix) ?? pipelines[0];
  byId("pipeline").replaceChildren(...pipelines.map((p) => new Option(`${p.model.name} (${p.in})`, p.in, false, p === pipeline)));
  byId("pipeline").hidden = pipelines.length < 2;
  showText("served", pipelines.length < 2 ? pipeline.model.name : "");
  byId("login").hidden = true;
  byId("trial").hidden = !trial;
  main.hidden = stopped = false;
  showModel(pipeline);
  if (trial) offerTrial(pipeline, watch);
  if (notice) {
    showText("notice", notice);
    window.history.replaceState(null, "", fragment(prefix, id));
  }
  const kept = panels?.pipeline.in === prefix && panels.pipeline.model.hash === pipeline.model.hash ? panels : undefined;
  const stream = kept?.stream.id === id && !fresh ? kept.stream : new StreamPanel(pipeline, id, trial);
  fresh = false;
  stream.catchUp(pipeline, history ?? []);
  dispatchEvent(new CustomEvent(`watching ${id}`));
  return { pipeline, stream, list: kept?.list ?? new StreamList(pipeline, trial), latency: kept?.latency ?? new LatencyPanel() };
}

/** Resolves once no result of the stream will be missed. @param {string} id @returns {Promise<unknown>} */
function watch(id) {
  fresh = true;
  window.history.pushState(null, "", fragment(field("pipeline").value, id));
  connect();
  return new Promise((resolve) => addEventListener(`watching ${id}`, resolve, { once: true }));
}

/** @param {import("./feed.js").Overview} overview @param {Panels} panels */
function showOverview(overview, { pipeline, list, latency, stream }) {
  list.show(overview, stream.id);
  latency.show(overview);
  stream.locate(overview);
  if (overview.problem) showConnection(`The service is not ready: ${overview.problem}`, "troubled");
  else showConnection(overview.standing_by ? "Standing by" : "Live", "live");
  const first = overview.streams.find(({ state }) => state === "open") ?? overview.streams[0];
  if (stream.id || !first) return;
  window.history.replaceState(null, "", fragment(pipeline.in, first.id));
  connect();
}

/** @param {AbortSignal} signal */
async function follow(signal) {
  for await (const frame of frames(new URLSearchParams(location.hash.slice(1)), signal)) {
    if (signal.aborted) return;
    if (frame.greeting) panels = begin(frame.greeting);
    if (!panels) continue;
    panels.stream.show(frame);
    stopped ||= Boolean(frame.stopped);
    if (frame.overview && stopped) panels.list.show(frame.overview, panels.stream.id);
    else if (frame.overview) showOverview(frame.overview, panels);
  }
}

/** A hidden tab lets go of the feed, so that a forgotten page takes no viewer's seat. */
async function connect() {
  feed.abort();
  if (document.hidden) return;
  const { signal } = (feed = new AbortController());
  const failure = await follow(signal).catch((/** @type {unknown} */ error) => error);
  if (signal.aborted) return;
  const refusal = failure instanceof Refusal ? failure : undefined;
  if (refusal?.status === 401) return askForToken();
  panels?.latency.show();
  panels?.stream.locate();
  const reason = refusal?.message.replace(/^[\w.]+: (.)/, (_, first) => first.toUpperCase());
  showConnection(`${reason || (stopped ? "The service has stopped" : "The service does not answer")}. Trying again…`, "lost");
  setTimeout(() => signal.aborted || connect(), RETRY_MS);
}

function askForToken() {
  showConnection(sessionStorage.getItem("token") ? "That token is wrong" : "", "troubled");
  main.hidden = true;
  byId("login").hidden = false;
  field("token").focus();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", field("token").value.trim());
  field("token").value = "";
  connect();
};
byId("pipeline").onchange = () => (location.hash = fragment(field("pipeline").value, ""));
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  panels?.latency.plot.redraw();
  panels?.stream.plots.forEach((plot) => plot.redraw());
};
addEventListener("hashchange", () => {
  showText("notice", "");
  connect();
});
document.addEventListener("visibilitychange", connect);
connect();
