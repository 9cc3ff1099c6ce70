// All cameras at a glance.

import { empty, h, redraw, say } from "./dom.js";
import { counted, moment, tag } from "./format.js";
import { follow, givesPictures, loadPicture, service, sleep, url } from "./service.js";

// However many cameras there are, the service is asked for no more pictures than this.
const PICTURES_A_SECOND = 5;
const MOST_AT_ONCE = 3;
const FRESH_MS = 400;

export const troubled = ({ state }) => ["offline", "blind", "no_model"].includes(state);

export function showState(node, camera) {
  node.dataset.state = service.downSince ? "unknown" : camera.state;
  node.toggleAttribute("data-doubt", Boolean(camera.doubt));
  say(node, node.dataset.state.replace("_", " ") + (camera.doubt && !service.downSince ? `, ${camera.doubt}?` : ""));
}

/** The model and the rate. A camera that sends nothing has no rate. */
export function facts(camera) {
  const models = new Set(camera.zones.length ? camera.zones.map((zone) => zone.model) : [camera.model]);
  const rate = givesPictures(camera) && camera.fps > 0 && `${camera.fps.toFixed(1)} fps`;
  return [[...models].map((name) => name ?? "no model").join(", "), rate].filter(Boolean).join(" · ");
}

class Tile {
  askedAt = -Infinity;
  loading = false;

  constructor(id) {
    Object.assign(this, {
      image: h("img", { alt: "" }), labels: h(".labels"), cause: h("p.cause"),
      state: h("span.state"), facts: h("span.hint"), last: h("p.last.hint"),
    });
    this.node = h("a.tile", { href: url`#/cameras/${id}` },
      h(".shot", this.image, this.labels, this.cause),
      h(".about", h(".row", h("h2", id), this.state), this.facts, this.last));
  }

  show(camera, event, recording) {
    this.camera = camera;
    showState(this.state, camera);
    this.node.dataset.state = this.state.dataset.state;
    this.node.classList.toggle("recording", recording);
    say(this.cause, service.downSince ? "" : camera.cause);
    say(this.facts, facts(camera));
    const zones = (camera.zones.length ? camera.zones : [camera]).filter(({ label }) => label && !service.downSince);
    redraw(this.labels, zones.map(({ name, label }) => [name, label]),
      () => zones.map(({ name, label }) => tag(label, name ? `${name}: ${label}` : label)));
    redraw(this.last, event?.id ?? null, () => event ? [tag(event.label), moment(event.start)] : "No event yet");
  }

  get visible() {
    const { top, bottom } = this.node.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  async refreshPicture(signal) {
    Object.assign(this, { askedAt: performance.now(), loading: true });
    const size = this.node.clientWidth > 420 ? "preview" : "small";
    await loadPicture(this.image, url`v1/cameras/${this.camera.id}/snapshot?${size}=true`, signal).catch(() => {});
    this.loading = false;
  }
}

export function overviewView(signal) {
  const [tiles, grid, summary, trouble] = [new Map(), h(".tiles"), h("p.hint"), h(".row")];
  const nothing = empty("No camera is configured", "Add one to the configuration file, or start with ",
    h("code", "polaract serve --source URL"), ". You can still upload recordings, teach, and classify clips.");

  follow(signal, ({ cameras, last_events, takes }) => {
    const ids = cameras.map(({ id }) => id);
    for (const id of tiles.keys()) if (!ids.includes(id)) tiles.delete(id);
    for (const camera of cameras) {
      if (!tiles.has(camera.id)) tiles.set(camera.id, new Tile(camera.id));
      const event = Object.hasOwn(last_events, camera.id) ? last_events[camera.id] : null;
      tiles.get(camera.id).show(camera, event, takes.some((take) => take.camera === camera.id));
    }
    redraw(grid, ids, () => ids.map((id) => tiles.get(id).node));
    grid.className = `tiles ${ids.length > 6 ? "many" : ids.length < 3 ? "few" : ""}`;
    nothing.hidden = ids.length > 0;
    const streaming = cameras.filter(({ state }) => state === "streaming").length;
    say(summary, ids.length && !service.downSince ? `${streaming} of ${counted(ids.length, "camera")} streaming` : "");
    const down = cameras.filter(troubled).map(({ id, state }) => [id, state]);
    redraw(trouble, down, () => down.map(([id, state]) => h("a.alarm", { href: url`#/cameras/${id}` }, state === "no_model" ? `${id} has no model` : `${id} is ${state}`)));
  });

  keepPicturesFresh(tiles, signal);
  return [h(".title", h("h1", "Cameras"), summary, trouble), grid, nothing];
}

/** The visible tile whose picture is oldest comes next. One that has none needn't wait its turn. */
async function keepPicturesFresh(tiles, signal) {
  for (let pause = 0; await sleep(pause), !signal.aborted;) {
    const all = [...tiles.values()];
    const free = !document.hidden && all.filter((tile) => tile.loading).length < MOST_AT_ONCE;
    const next = free && all
      .filter((tile) => givesPictures(tile.camera) && !tile.loading && performance.now() - tile.askedAt > FRESH_MS)
      .sort((a, b) => a.askedAt - b.askedAt || 0)
      .find((tile) => tile.visible);
    pause = next?.askedAt === -Infinity ? 20 : 1000 / PICTURES_A_SECOND;
    if (next) next.refreshPicture(signal);
  }
}
