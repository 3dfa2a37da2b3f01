// Under `pulse demo MODEL`, feeds the model from the microphone or with a file, as a stream of the page's own.
import { ask } from "./feed.js";
import { asWAV, decoded, record } from "./sound.js";
import { byId, field, showText } from "./text.js";

const SEND_MS = 50, PLAYED_SECONDS = 540, PIECES_AT_ONCE = 1000;
/** The service reads these as `pulse run` does. The browser decodes other sound. */
const READ_BY_SERVICE = /\.(wav|flac)$/i;
/** @type {Record<string, string>} */
const FAULTS = {
  NotAllowedError: "The browser may not use the microphone. Allow it beside the address, and try again.",
  NotFoundError: "There is no microphone. Connect one, or choose a file.",
  EncodingError: "The browser cannot read that file's sound. Try WAV or FLAC.",
  TypeError: "The service does not answer.",
};

/** @type {import("./feed.js").Pipeline} */ let pipeline;
/** @type {(id: string) => Promise<unknown>} */ let watch;
let busy = false, recording = false, stop = async () => {};

/** @param {typeof pipeline} served @param {typeof watch} watchStream resolves once the page shows a stream */
export function offerTrial(served, watchStream) {
  if (!pipeline) showText("trial-note", served.hears ? "or drop a recording anywhere on this page" : "or drop a file of readings anywhere on this page");
  [pipeline, watch] = [served, watchStream];
  byId("microphone").hidden = !served.hears;
}

/** @param {string} path @param {Blob} [body] @returns {Promise<Response>} */
const post = (path, body) => ask(`trial/${path}`, { method: "POST", body });

/** @returns {Promise<string>} the key of a new stream, which the page then shows */
async function beginTake() {
  const { stream, key } = await (await post("")).json();
  await watch(stream);
  return key;
}

/** Runs one take at a time, and says how it went. @param {() => Promise<string>} take */
async function attempt(take) {
  if (busy) return;
  busy = true;
  byId("trial").ariaBusy = "true";
  byId("players").hidden = true;
  document.querySelectorAll("audio").forEach((player) => player.pause());
  byId("trial-note").classList.remove("problem");
  const outcome = await take().catch((/** @type {Error} */ error) => {
    byId("trial-note").classList.add("problem");
    return FAULTS[error.name] ?? error.message;
  });
  showText("trial-note", outcome);
  byId("trial").ariaBusy = "false";
  busy = false;
}

/** @param {boolean} on */
function showRecording(on) {
  recording = on;
  byId("microphone").textContent = on ? "Stop" : "Use the microphone";
  byId("microphone").classList.toggle("recording", on);
  byId("level").hidden = !on;
}

/** @returns {Promise<string>} */
async function takeMicrophone() {
  if (!isSecureContext) throw new Error("A browser gives its microphone only to localhost or over HTTPS.");
  const context = new AudioContext({ latencyHint: "playback" }), rate = context.sampleRate;
  /** @type {Float32Array<ArrayBuffer>[]} */ const unsent = [];
  /** @type {Blob[]} */ const kept = [];
  let samplesSent = 0;
  try {
    showText("trial-note", "Waiting for the microphone…");
    stop = await record(context, (samples) => unsent.push(samples));
    showRecording(true);
    showText("trial-note", "Listening.");
    const key = await beginTake();
    const send = async () => {
      const pieces = unsent.splice(0, PIECES_AT_ONCE), samples = new Blob(pieces);
      if (pieces.length === 0) return;
      field("level").value = String(Math.sqrt(Math.max(...pieces.map((piece) => Math.max(...piece)), 0)));
      samplesSent += samples.size / 4;
      if (soundOutput() && samplesSent < PLAYED_SECONDS * rate) kept.push(samples);
      await post(`${key}/samples?rate=${rate}`, samples);
    };
    while (recording) await Promise.all([send(), new Promise((resolve) => setTimeout(resolve, SEND_MS))]);
    await stop();
    while (unsent.length > 0) await send();
    await playBack(asWAV(new Blob(kept), rate, 1), await post(`${key}/end`));
    return `Heard ${(samplesSent / rate).toFixed(1)} s.`;
  } finally {
    showRecording(false);
    await stop();
    stop = async () => {};
    await context.close();
  }
}

/** @param {File} file @returns {Promise<string>} */
async function takeFile(file) {
  showText("trial-note", `Running ${file.name}…`);
  const foreign = /^(audio|video)\//.test(file.type) && !READ_BY_SERVICE.test(file.name);
  const body = foreign ? await decoded(file) : file, name = foreign ? `${file.name}.wav` : file.name;
  const answer = await post(`${await beginTake()}/file?${new URLSearchParams({ name })}`, body);
  await playBack(body, answer);
  const warnings = decodeURIComponent(answer.headers.get("Warnings") ?? "");
  byId("trial-note").classList.toggle("problem", Boolean(warnings));
  return warnings ? `Ran ${file.name}, but ${warnings}.` : `Ran ${file.name}.`;
}

/** @returns {import("./feed.js").Port|undefined} */
const soundOutput = () => pipeline.model.outputs[pipeline.outputs.find((output) => output.sound)?.name ?? ""];

/** It waits for the end, since a microphone would hear a result that was played live.
 * @param {Blob} original @param {Response} answer */
async function playBack(original, answer) {
  const port = soundOutput(), samples = await answer.blob();
  if (!port?.rate_hz || samples.size === 0) return;
  const result = asWAV(samples, Math.round(port.rate_hz), port.row.reduce((product, size) => product * size, 1));
  for (const [id, sound] of Object.entries({ original, result })) {
    const player = /** @type {HTMLAudioElement} */ (byId(id));
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL(sound);
  }
  byId("players").hidden = false;
  /** @type {HTMLAudioElement} */ (byId("result")).play().catch(() => {}); // A browser may want a click first.
}

/** Closes the microphone at once, even if the service is slow to take what is left. */
function stopRecording() {
  showRecording(false);
  showText("trial-note", "Finishing…");
  stop();
}

byId("microphone").onclick = () => (recording ? stopRecording() : attempt(takeMicrophone));
byId("choose").onclick = () => busy || byId("file").click();
byId("file").onchange = () => {
  const file = field("file").files?.[0];
  if (file) attempt(() => takeFile(file));
  field("file").value = "";
};
for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(type, (event) => {
    if (byId("trial").hidden) return;
    event.preventDefault();
    byId("trial").classList.toggle("dropping", type === "dragover");
    const file = event.dataTransfer?.files[0];
    if (type === "drop" && file) attempt(() => takeFile(file));
  });
}
