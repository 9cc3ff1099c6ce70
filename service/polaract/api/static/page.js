// Puts the page together, and keeps it connected while it is in view.

import { CameraCard } from "./camera.js";
import { EventList } from "./events.js";
import { call, element, noting, percent, setOptions, showScores } from "./parts.js";

const REFRESH_MS = 2000;
const $ = (selector) => document.querySelector(selector);
const cards = new Map();
const events = new EventList((id) => cards.get(id)?.view ?? "intensity", refresh);
let socket = null;

function showConnection(live) {
  document.body.classList.toggle("lost", !live);
  $("#connection").className = `pill ${live ? "live" : "lost"}`;
  $("#connection").textContent = live ? "live" : "connection lost, trying again";
}

function connect() {
  const url = new URL("v1/stream", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const own = socket = new WebSocket(url);
  own.onopen = () => showConnection(true);
  own.onclose = () => socket === own && disconnect();
  own.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "prediction") cards.get(message.camera)?.showPrediction(message);
    if (message.type === "status") cards.get(message.camera)?.showStatus(message);
    if (message.type === "event" && message.phase !== "update") events.refresh();
  };
}

function disconnect() {
  socket?.close();
  socket = null;
  if (!document.hidden) showConnection(false);
}

async function refresh() {
  if (document.hidden) return disconnect();
  try {
    const ask = async (path) => (await call(path, { signal: AbortSignal.timeout(5000) })).json();
    const [{ cameras }, { models, folder }, recordings] = await Promise.all(["v1/cameras", "v1/models", "v1/recordings"].map(ask));
    for (const report of cameras) {
      if (!cards.has(report.id)) {
        cards.set(report.id, new CameraCard(report.id, refresh));
        $("#cameras").append(cards.get(report.id).node);
      }
      cards.get(report.id).showReport(report, models);
    }
    showExamples(recordings, models, folder);
    setOptions($("#clip [name=model]"), models.map(({ name }) => [name, name]));
    if (!socket) connect();
    await events.refresh();
  } catch {
    disconnect();
  }
}

function showExamples({ labels, folder }, models, modelsFolder) {
  const counts = Object.entries(labels);
  $("#examples ul").replaceChildren(...counts.map(([label, count]) => element("li", "", label, element("b", "", count))));
  $("#examples .empty").hidden = counts.length > 0;
  $("#examples .idle").hidden = Object.hasOwn(labels, "none");
  $("#examples code").hidden = counts.length < 2;
  const quoted = (path) => /^[\w/.-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
  const command = `polaract-exporter train stpnet --data ${quoted(folder)} --out ${quoted(`${modelsFolder}/mine`)}`;
  if ($("#examples code").textContent !== command) $("#examples code").textContent = command;
  const known = new Set(["none", ...Object.keys(labels), ...models.flatMap((model) => model.labels)]);
  setOptions($("#labels"), [...known].map((label) => [label, ""]));
}

function classify(file) {
  if (!file) return;
  const value = (name) => $(`#clip [name=${name}]`).value;
  const query = new URLSearchParams(["layout", "fps"].filter(value).map((name) => [name, value(name)]));
  const body = new FormData();
  body.append("file", file);
  showScores($("#clip .scores"), {});
  noting($("#clip .note"), `Classifying ${file.name}…`, async () => {
    if (!value("model")) throw new Error("There is no model yet.");
    const path = `v1/models/${encodeURIComponent(value("model"))}/classify?${query}`;
    const answer = await (await call(path, { method: "POST", body })).json();
    showScores($("#clip .scores"), answer.scores);
    return `${file.name}: ${answer.label}, ${answer.reason ?? percent(answer.score)}`;
  });
}

$("#clip [type=file]").onchange = ({ target }) => {
  classify(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  classify(event.dataTransfer.files[0]);
};
document.onvisibilitychange = refresh;
setInterval(refresh, REFRESH_MS);
refresh();
