// Keeps one feed open for the pipeline and stream that the URL's fragment names.
import { frames, Refusal } from "./feed.js";
import { showModel } from "./model.js";
import { OverviewPanel } from "./overview.js";
import { StreamPanel } from "./stream.js";
import { byId } from "./text.js";

const RETRY_MS = 2000;
const field = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

let feed = new AbortController();
/** @type {OverviewPanel|undefined} */ let overviewPanel;
/** @type {StreamPanel|undefined} */ let streamPanel;

/** @param {string} pipeline @param {string} stream @returns {string} */
const fragment = (pipeline, stream) => `#${new URLSearchParams({ pipeline, stream })}`;

/** @param {string} stream */
function watch(stream) {
  location.hash = fragment(field("pipeline").value, stream);
}

/** @param {string} text @param {boolean} problem */
function showConnection(text, problem) {
  const connection = byId("connection");
  if (connection.textContent !== text) connection.textContent = text; // A screen reader announces each change.
  connection.classList.toggle("problem", problem);
}

/** @param {import("./feed.js").Pipeline[]} pipelines @param {string|null} prefix @param {string} stream */
function begin(pipelines, prefix, stream) {
  const pipeline = pipelines.find((p) => p.in === prefix) ?? pipelines[0];
  byId("pipeline").replaceChildren(...pipelines.map((p) => new Option(`${p.model.name} (${p.in})`, p.in, false, p === pipeline)));
  byId("pipeline").hidden = pipelines.length < 2;
  byId("login").hidden = true;
  main.hidden = false;
  showModel(pipeline);
  if (JSON.stringify(overviewPanel?.pipeline) !== JSON.stringify(pipeline)) overviewPanel = new OverviewPanel(pipeline, watch);
  streamPanel = new StreamPanel(pipeline.model, stream);
}

/** @param {AbortSignal} signal */
async function follow(signal) {
  const choice = new URLSearchParams(location.hash.slice(1)), stream = choice.get("stream") ?? "";
  for await (const { pipelines, overview, results, skipped } of frames(choice, sessionStorage.getItem("token") ?? "", signal)) {
    if (pipelines) begin(pipelines, choice.get("pipeline"), stream);
    if (results || skipped) streamPanel?.show(results ?? [], skipped ?? 0);
    if (!overview) continue;
    overviewPanel?.show(overview, stream);
    showConnection(overview.connected ? "Live" : "The service has lost its NATS server", !overview.connected);
    if (!stream && overview.streams.length > 0) location.replace(fragment(field("pipeline").value, overview.streams[0]));
  }
}

/** A hidden tab lets go of the feed, so that a forgotten page costs the service nothing. */
async function connect() {
  feed.abort();
  if (document.hidden) return;
  const { signal } = (feed = new AbortController());
  const failure = await follow(signal).catch((/** @type {unknown} */ error) => error);
  if (signal.aborted) return;
  const status = failure instanceof Refusal ? failure.status : 0;
  if (status === 401) {
    showConnection(sessionStorage.getItem("token") ? "That token is wrong" : "", true);
    main.hidden = true;
    byId("login").hidden = false;
    field("token").focus();
    return;
  }
  showConnection(failure instanceof Refusal ? failure.message : "The service does not answer; trying again", true);
  if (status !== 400 && status !== 403) setTimeout(() => signal.aborted || connect(), RETRY_MS);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", field("token").value);
  field("token").value = "";
  connect();
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  watch(field("id").value);
  field("id").value = "";
};
byId("id").oninput = () => overviewPanel?.filter();
byId("pipeline").onchange = () => watch("");
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  overviewPanel?.plot.redraw();
  streamPanel?.plots.forEach((plot) => plot.redraw());
};
addEventListener("hashchange", connect);
document.addEventListener("visibilitychange", connect);
connect();
