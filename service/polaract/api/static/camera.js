// One camera's card.

import { call, colour, element, noting, percent, send, setOptions, showScores } from "./parts.js";

const PICTURE_EVERY_MS = 200;
const TIMELINE_MS = 60_000;
const TICKS = {
  intensity: ["dark", "bright"],
  aop: ["0°", "45°", "90°", "135°", "180°"],
  dop: ["0", "6%", "25%", "56%", "100%"],
};
const LIMBS = [[5, 7], [7, 9], [6, 8], [8, 10], [11, 13], [13, 15], [12, 14], [14, 16], [5, 6], [11, 12], [5, 11], [6, 12]];

export class CameraCard {
  #history = [];
  #state = "connecting";

  constructor(id, onChange) {
    this.node = document.querySelector("#camera").content.firstElementChild.cloneNode(true);
    this.path = `v1/cameras/${encodeURIComponent(id)}`;
    this.#part("h2").textContent = id;
    this.#choose("intensity");
    for (const button of this.node.querySelectorAll(".switch button")) {
      button.onclick = () => this.#choose(button.value);
    }
    const note = this.#part(".note");
    this.#part(".model").onchange = ({ target }) => noting(note, "Switching…", async () => {
      await send("PUT", `${this.path}/model`, { model: target.value || null }).finally(onChange);
      return "";
    });
    this.#part(".record").onsubmit = async (event) => {
      event.preventDefault();
      const { label, seconds } = event.target.elements;
      event.submitter.disabled = true;
      let left = Math.ceil(seconds.value);
      const countdown = setInterval(() => note.textContent = `Recording… ${Math.max(--left, 0)} s`, 1000);
      await noting(note, `Recording… ${left} s`, async () => {
        const made = await send("POST", `${this.path}/recordings`, { label: label.value, seconds: +seconds.value });
        const rate = ((made.frames - 1) / made.seconds || 0).toFixed(1);
        return `Saved ${made.frames} frames at ${rate} fps as ${made.label}` + (made.dropped ? `, but lost ${made.dropped}` : "");
      });
      clearInterval(countdown);
      event.submitter.disabled = false;
      onChange();
    };
    this.#keepPictureFresh();
  }

  showReport(report, models) {
    const select = this.#part(".model");
    setOptions(select, [["", "no model"], ...models.map(({ name }) => [name, name])]);
    if (document.activeElement !== select) select.value = report.model ?? "";
    const saturated = report.saturated > 0.01 ? ` · ${percent(report.saturated)} saturated` : "";
    this.#part(".facts").textContent = `${report.source} · ${report.fps.toFixed(1)} fps${saturated}`;
    this.#part(".about").textContent = report.model
      ? models.find(({ name }) => name === report.model)?.description
      : "This camera has no model. Record examples below, and train one.";
    const plain = report.layout === "intensity";
    for (const button of this.node.querySelectorAll(".switch button + button")) button.disabled = plain;
    if (!report.model) this.#showVerdict({ label: "", scores: {} });
    this.showStatus(report);
    this.#drawTimeline();
  }

  showStatus({ state, cause }) {
    this.#state = state;
    Object.assign(this.#part(".state"), { className: `pill state ${state}`, textContent: state.replace("_", " ") });
    Object.assign(this.#part(".cause"), { hidden: !cause, textContent: cause });
    this.node.classList.toggle("stale", state === "offline");
    if (state !== "streaming") this.#showVerdict({ label: "", scores: {} });
  }

  showPrediction(prediction) {
    const now = performance.now();
    this.#history = [...this.#history.filter(({ at }) => now - at < TIMELINE_MS), { ...prediction, at: now }];
    this.#showVerdict(prediction);
    this.#drawTimeline();
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  #choose(view) {
    this.view = view;
    for (const button of this.node.querySelectorAll(".switch button")) button.ariaPressed = button.value === view;
    this.#part(".ramp").className = `ramp ${view}`;
    this.#part(".legend .ticks").replaceChildren(...TICKS[view].map((tick) => element("span", "", tick)));
  }

  #showVerdict({ label, scores, reason, actor }) {
    const heading = this.#part(".label");
    heading.textContent = reason ? `${label}: ${reason}` : label;
    heading.style.color = label && colour(label);
    showScores(this.#part(".scores"), scores);
    this.#drawActor(actor);
  }

  #drawActor(actor) {
    const [pen, width, height] = cleared(this.#part(".picture canvas"));
    if (!actor) return;
    const [left, top, right, bottom] = actor.box;
    Object.assign(pen, { strokeStyle: "#f5c26b", fillStyle: "#f5c26b", lineWidth: 2, font: "13px sans-serif" });
    pen.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    pen.fillText(`actor ${actor.track}`, left * width + 4, top * height + 15);
    pen.strokeStyle = "#5ad1b3";
    for (const limb of LIMBS) {
      pen.beginPath();
      for (const joint of limb) pen.lineTo(actor.joints[joint][0] * width, actor.joints[joint][1] * height);
      pen.stroke();
    }
  }

  #drawTimeline() {
    const [pen, width, height] = cleared(this.#part(".timeline"));
    const x = (at) => Math.round(width * (1 - (performance.now() - at) / TIMELINE_MS));
    this.#history.forEach(({ at, label, score }, index) => {
      const until = Math.min(this.#history[index + 1]?.at ?? performance.now(), at + 1500);
      pen.fillStyle = colour(label);
      pen.fillRect(x(at), height, x(until) - x(at), -score * (label === "none" ? 8 : height - 6));
    });
  }

  /** The next picture is asked for only when the last has come, and never while nobody looks. */
  async #keepPictureFresh() {
    const image = this.#part("img");
    for (;;) {
      const pause = new Promise((resolve) => setTimeout(resolve, PICTURE_EVERY_MS));
      const { top, bottom } = this.node.getBoundingClientRect();
      const watched = !document.hidden && bottom > 0 && top < innerHeight;
      if (watched && !["offline", "connecting"].includes(this.#state) && !document.body.matches(".lost")) {
        const blob = await call(`${this.path}/snapshot?preview=true&view=${this.view}`).then((r) => r.blob()).catch(() => null);
        const old = image.src;
        if (blob) image.src = URL.createObjectURL(blob);
        if (blob) URL.revokeObjectURL(old);
      }
      await pause;
    }
  }
}

function cleared(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return [pen, width, height];
}
