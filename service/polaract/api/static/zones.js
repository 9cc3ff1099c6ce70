// A camera's zones: shown on its picture, and drawn and named there.

import { attempt, button, clamp, drag, fill, h, icon, iconButton, placeIn, redraw, toast } from "./dom.js";
import { follow, get, refresh, send, url } from "./service.js";

const SMALLEST = 0.04;
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ .-]{0,63}$/u;

export class Zones {
  layer = h(".zones");
  tools = h(".row.end");
  #drafts = null; // While editing: each zone's name, box and other settings.
  #edit = button("", () => attempt(() => this.#startEditing()), icon("zone"), "Edit zones");

  constructor(camera, signal) {
    this.path = url`v1/cameras/${camera}/zones`;
    fill(this.tools, this.#edit);
    this.layer.onpointerdown = (press) => this.#drafts && press.target === this.layer && this.#draw(press);
    follow(signal, ({ cameras }) => {
      const zones = cameras.find(({ id }) => id === camera)?.zones ?? [];
      if (this.#drafts) return;
      redraw(this.layer, zones.map(({ name, box }) => [name, box]),
        () => zones.map(({ name, box }) => placed(h(".zone", h("span.name", name)), box)));
    });
  }

  async #startEditing() {
    this.#editFrom(await get(this.path));
  }

  /** Starts from the saved zones, with `own` changes on top. One that is removed is undefined there. */
  #editFrom(saved, own = {}) {
    this.saved = saved;
    const zones = Object.entries({ ...saved.zones, ...own }).filter(([, zone]) => zone);
    this.#drafts = [];
    fill(this.layer).drawn = null;
    this.layer.classList.add("editing");
    for (const [name, { box, ...settings }] of zones) this.#add(box, name, settings);
    const add = button("", () => this.#add([0.25, 0.25, 0.5, 0.5]).input.select(), icon("plus"), "Add zone");
    fill(this.tools, h("span.hint", "Drag on the picture to draw a zone."), add,
      button("", () => this.#stopEditing(), "Cancel"),
      button(".primary", () => attempt(() => this.#save()), "Save zones"));
    add.focus();
  }

  #stopEditing() {
    this.#drafts = null;
    this.layer.classList.remove("editing");
    fill(this.tools, this.#edit);
    this.#edit.focus();
    refresh();
  }

  async #save() {
    const zones = new Map();
    for (const { input, box, settings } of this.#drafts) {
      const name = input.value.trim();
      if (!NAME.test(name) || zones.has(name)) {
        input.select();
        throw new Error(zones.has(name) ? `Two zones are named ${name}.`
          : "Name each zone with letters, digits, spaces, dots and dashes.");
      }
      zones.set(name, { ...settings, box: box.map((side) => +side.toFixed(4)) });
    }
    const before = this.saved;
    try {
      const { revision } = await send("PUT", this.path, { ...before, zones: Object.fromEntries(zones) });
      toast("The zones are saved.", { undo: () => send("PUT", this.path, { ...before, revision }).then(refresh) });
    } catch (error) {
      if (error.status !== 409) throw error;
      const changed = [...Object.keys(before.zones), ...zones.keys()].filter((name) => !alike(before.zones[name], zones.get(name)));
      this.#editFrom(await get(this.path), Object.fromEntries(changed.map((name) => [name, zones.get(name)])));
      throw new Error("The zones aren't saved, as they were changed elsewhere meanwhile. This shows both changes: check them, and save again.");
    }
    this.#stopEditing();
  }

  #add(box, name = this.#unusedName(), settings = {}) {
    const input = h("input", { value: name, maxLength: 64, ariaLabel: "Zone's name" });
    input.onkeydown = ({ key }) => void (key === "Enter" && attempt(() => this.#save()));
    const corner = h(".corner");
    const title = "Zone. Arrow keys move it, and with Shift resize it";
    const node = h(".zone", { tabIndex: 0, role: "group", ariaLabel: title },
      h(".name", input, iconButton("close", "Remove zone", () => this.#remove(draft))), corner);
    const draft = { box, input, node, settings };
    const change = ([x, y, width, height], dx, dy, resizing) => {
      draft.box = resizing
        ? [x, y, clamp(width + dx, SMALLEST, 1 - x), clamp(height + dy, SMALLEST, 1 - y)]
        : [clamp(x + dx, 0, 1 - width), clamp(y + dy, 0, 1 - height), width, height];
      placed(node, draft.box);
    };
    node.onpointerdown = (press) => {
      if (press.target !== node && press.target !== corner) return;
      const [start, from] = [draft.box, placeIn(this.layer, press)];
      node.focus();
      drag(press, this.layer, ({ x, y }) => change(start, x - from.x, y - from.y, press.target === corner));
    };
    node.onkeydown = (event) => {
      if (event.target !== node) return;
      if (event.key === "Delete") this.#remove(draft);
      if (!STEPS[event.key]) return;
      event.preventDefault();
      change(draft.box, ...STEPS[event.key].map((step) => step / 100), event.shiftKey);
    };
    this.#drafts.push(draft);
    this.layer.append(placed(node, box));
    return draft;
  }

  #draw(press) {
    const from = placeIn(this.layer, press);
    const draft = this.#add([from.x, from.y, 0, 0]);
    const stretch = ({ x, y }) => {
      draft.box = [Math.min(x, from.x), Math.min(y, from.y), Math.abs(x - from.x), Math.abs(y - from.y)];
      placed(draft.node, draft.box);
    };
    drag(press, this.layer, stretch,
      () => Math.min(...draft.box.slice(2)) < SMALLEST ? this.#remove(draft) : draft.input.select());
  }

  #remove(draft) {
    this.#drafts = this.#drafts.filter((each) => each !== draft);
    draft.node.remove();
  }

  #unusedName() {
    const names = this.#drafts.map(({ input }) => input.value);
    for (let number = 1; ; number++) if (!names.includes(`zone ${number}`)) return `zone ${number}`;
  }
}

const alike = (a, b) => String(a?.box?.map((side) => side.toFixed(4))) === String(b?.box.map((side) => side.toFixed(4)));

export function placed(node, box) {
  const [left, top, width, height] = box.map((side) => `${100 * side}%`);
  Object.assign(node.style, { left, top, width, height });
  return node;
}
