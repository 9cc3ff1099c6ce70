// Reading the polarization of a region of a camera's picture, and checking the camera's angles with it.

import { button, card, drag, fill, h, placeIn, say } from "./dom.js";
import { percent } from "./format.js";
import { get, givesPictures, sleep, url } from "./service.js";
import { placed } from "./zones.js";

const READ_EVERY_MS = 400;
const ANGLES = [0, 45, 90, 135];
const LEAST_DOP = 0.25; // A real polarizer with glare on it may show less than 0.4.
const STEPS = [
  "Hold a linear polarizer in front of the camera, with its axis level, and drag a region inside it.",
  "Now turn the polarizer by 45° counterclockwise, as the picture shows it.",
];

export class Meter {
  layer = h(".measuring");
  #region = h(".region", { hidden: true });
  #box = null;
  #reading = null;
  #values = h("p.reading", { role: "status", ariaLabel: "The region's polarization" });
  #advice = h("p.hint");
  #guide = h(".row");

  constructor(camera, signal) {
    const whole = button("", () => this.#choose([0, 0, 1, 1]), "Read the whole picture");
    this.tools = [button("", () => this.#ask([]), "Check the angles"), whole];
    this.node = card("Polarization", this.#values, this.#advice, fill(this.#guide, this.tools));
    say(this.#values, "Drag on the picture to read a region's AoP and DoP.");
    this.layer.append(this.#region);
    this.layer.onpointerdown = (press) => {
      const from = placeIn(this.layer, press);
      drag(press, this.layer, ({ x, y }) => {
        const box = [Math.min(x, from.x), Math.min(y, from.y), Math.abs(x - from.x), Math.abs(y - from.y)];
        if (Math.min(box[2], box[3]) > 0.005) this.#choose(box);
      });
    };
    (async () => {
      while (!signal.aborted) {
        const box = this.#box;
        if (box && !document.hidden) {
          const reading = this.live ? await get(url`v1/cameras/${camera}/polarization?box=${box}`).catch(() => null) : null;
          if (box === this.#box) this.#show(reading);
        }
        await sleep(READ_EVERY_MS);
      }
    })();
  }

  offer(camera) {
    this.node.hidden = this.layer.hidden = !camera.layout || camera.layout === "intensity";
    this.live = !this.node.hidden && givesPictures(camera);
  }

  #choose(box) {
    [this.#box, this.#reading] = [box, null];
    placed(this.#region, box).hidden = false;
  }

  #show(reading) {
    this.#reading = reading;
    if (!reading) return say(this.#values, "No picture");
    const { aop, dop, clipped, dark, exposure } = reading;
    say(this.#values, `${dop < 0.02 ? "No AoP" : `AoP ${aop.toFixed(1)}°`} · DoP ${dop.toFixed(3)}`);
    const advice = exposure ? `Make the exposure ${exposure}.` : "The exposure is good.";
    say(this.#advice, `${percent(clipped)} of it is clipped, and ${percent(dark)} too dark. ${advice}`);
  }

  /** Asks for the next of the two readings, after those `taken`. */
  #ask(taken, trouble = "") {
    const take = () => {
      const reading = this.#reading;
      if (!reading) return this.#ask(taken, "There is no reading yet: drag a region.");
      if (reading.clipped > 0.05) return this.#ask(taken, "The region is clipped: make the exposure shorter.");
      if (reading.dop < LEAST_DOP) return this.#ask(taken, "The region is hardly polarized: it must lie inside the polarizer.");
      if (!taken.length) return this.#ask([reading]);
      fill(this.#guide, h("p.step", verdict(taken[0], reading)), this.tools);
    };
    fill(this.#guide, h("p.step", `${taken.length + 1} of 2. ${STEPS[taken.length]} `, h("strong", trouble)),
      button(".primary", take, "It is in place"), button("", () => fill(this.#guide, this.tools), "Cancel"));
  }
}

/** The brightest plane is the polarizer's own angle, and the darkest is at right angles to it. */
function verdict(level, turned) {
  const truth = new Map();
  for (const [{ angles }, angle] of [[level, 0], [turned, 45]]) {
    truth.set(ANGLES[angles.indexOf(Math.max(...angles))], angle).set(ANGLES[angles.indexOf(Math.min(...angles))], angle + 90);
  }
  if (truth.size < 4) return "The two readings aren't 45° apart. Turn the polarizer between them, and check again.";
  const wrong = ANGLES.filter((angle) => truth.get(angle) !== angle);
  if (!wrong.length) return "The angles are right.";
  const mixed = `The angles are wrong: ${wrong.map((angle) => `${truth.get(angle)}° is read as ${angle}°`).join(", ")}. `;
  if (!level.cell) return `${mixed}This source has four planes, whose order must be 0°, 45°, 90°, 135°.`;
  return [`${mixed}In the camera's source, set `, h("code", `cell: [${level.cell.map((angle) => truth.get(angle)).join(", ")}]`)];
}
