// The list of events, and the dialog that replays and corrects one.

import { call, colour, element, get, noting, percent, send } from "./parts.js";

const PAGE = 20;

export class EventList {
  #panel = document.querySelector("#events");
  #dialog = document.querySelector("#replay");
  #pages = 1;
  #shown = "";

  constructor(viewOf, onChange) {
    Object.assign(this, { viewOf, onChange });
    this.#panel.querySelector(".older").onclick = () => {
      this.#pages += 1;
      this.refresh();
    };
  }

  async refresh() {
    const limit = Math.min(PAGE * this.#pages, 1000);
    const { events, next } = await get(`v1/events?limit=${limit}`);
    if (this.#shown === (this.#shown = JSON.stringify(events))) return;
    this.#panel.querySelector("ol").replaceChildren(...events.map((event) => this.#row(event)));
    this.#panel.querySelector(".empty").hidden = events.length > 0;
    this.#panel.querySelector(".older").hidden = next === null || limit === 1000;
  }

  #row(event) {
    const start = new Date(event.start);
    const today = start.toDateString() === new Date().toDateString();
    const length = event.end ? `${((new Date(event.end) - start) / 1000).toFixed(1)} s` : "now";
    const facts = [event.camera, today ? start.toLocaleTimeString() : start.toLocaleString(), length, percent(event.score)];
    const title = event.corrected ? `${event.label} → ${event.corrected}` : event.label;
    const dot = element("span", "dot");
    dot.style.background = colour(event.corrected ?? event.label);
    const replay = Object.assign(element("button", "", "Replay"), {
      disabled: !event.clip,
      title: event.clip ? "" : "An event has its clip once it has ended, if events.clips.keep is on",
      onclick: () => this.#open(event),
    });
    const text = element("div", "", element("b", "", title), element("p", "hint", facts.join(" · ")));
    return Object.assign(element("li", "", dot, text, replay), { title: event.reason ?? "" });
  }

  #open(event) {
    const [note, form] = [".note", ".correct"].map((selector) => this.#dialog.querySelector(selector));
    this.#dialog.querySelector("h2").textContent = `${event.label} on ${event.camera}`;
    const video = this.#dialog.querySelector("video");
    const loading = new AbortController();
    this.#dialog.onclose = () => {
      loading.abort();
      URL.revokeObjectURL(video.src);
      video.removeAttribute("src");
      video.load();
    };
    noting(note, "Loading the clip…", async () => {
      const path = `v1/events/${event.id}/replay?view=${this.viewOf(event.camera)}`;
      video.src = URL.createObjectURL(await (await call(path, { signal: loading.signal })).blob());
      return "";
    });
    form.elements.label.value = event.corrected ?? event.label;
    form.onsubmit = (submission) => {
      submission.preventDefault();
      noting(note, "Saving…", async () => {
        const { corrected } = await send("PUT", `v1/events/${event.id}/label`, { label: form.elements.label.value });
        this.onChange();
        return `Kept as an example of ${corrected}`;
      });
    };
    this.#dialog.showModal();
  }
}
