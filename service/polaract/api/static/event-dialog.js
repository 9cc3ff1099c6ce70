// Playing an event, and saying what really happened.

import { attempt, button, fill, form, h, icon, iconButton, onKey } from "./dom.js";
import { duration, moment, percent, place, tag, tinted } from "./format.js";
import { RESERVED, labelInput, ownLabels, spelled } from "./labels.js";
import { Player } from "./player.js";
import { get, send, service } from "./service.js";

/** A modal dialog. Its `signal` is aborted when it closes, or `renew` is called. */
export function openDialog() {
  const dialog = document.body.appendChild(h("dialog"));
  let showing;
  dialog.renew = () => {
    showing?.abort();
    return dialog.signal = (showing = new AbortController()).signal;
  };
  dialog.show = (title, tools, ...children) => {
    const close = iconButton("close", "Close", () => dialog.close());
    const body = h(".stack", { tabIndex: -1 }, h(".heading", h("h2", title), h(".row.end", tools, close)), ...children);
    fill(dialog, body, h(".toasts")).ariaLabel = title;
    if (!dialog.open) dialog.showModal();
    body.focus();
  };
  const close = () => dialog.close();
  dialog.onclick = ({ target }) => void (target === dialog && close());
  dialog.onclose = () => {
    showing.abort();
    dialog.remove();
    removeEventListener("hashchange", close);
  };
  addEventListener("hashchange", close);
  dialog.renew();
  return dialog;
}

export const lengthOf = ({ start, end }) => end ? duration((new Date(end) - new Date(start)) / 1000) : "going on";

/** Why an event can't be played, in a few words and in full. */
export function missingClip({ end, corrected }) {
  if (!end) return ["going on", "This event is still going on. Its clip comes when it ends."];
  if (corrected) return ["clip deleted", "Its clip was deleted from the examples."];
  if (service.state.keeps_clips) return ["clip expired", "Its clip has expired. The configuration's events.clips says how many are kept, and for how long."];
  return ["no clip", "Events keep no clips, so they can't be played or corrected. Set events.clips.keep to true in the configuration."];
}

/** `events` can be stepped through. `onChange` gets each one that is confirmed or corrected. */
export function reviewEvents(events, index, onChange) {
  const dialog = openDialog();

  async function show(at) {
    const signal = dialog.renew();
    const path = `v1/events/${events[at].id}`;
    const event = await get(path, signal);
    const footage = event.clip && await get(`${path}/footage`, signal);
    const step = (by, name, title) => Object.assign(iconButton(name, title, () => attempt(() => show(at + by))), { disabled: !events[at + by] });
    const tools = [step(-1, "back", "Newer event"), step(1, "next", "Older event")];
    const player = footage && new Player(signal, path, footage);
    const verdict = player && correctionPanel(event, signal, player, footage, onChange);
    dialog.show(titleOf(event), tools,
      h("p.hint", [moment(event.start), lengthOf(event), `${percent(event.score)} by ${event.model}`, event.reason].filter(Boolean).join(" · ")),
      event.doubts.length > 0 && h("p.notice", `The camera may have been ${event.doubts.join(" or ")} at that time.`),
      player ? [player.node, verdict] : h("p.notice", missingClip(event)[1]));
    onChange(event);
    if (player) player.play(null, true);
    onKey(signal, ({ key }) => {
      const tool = tools[["k", "j"].indexOf(key)];
      tool?.click();
      return tool;
    });
  }

  attempt(() => show(index).finally(() => dialog.open || dialog.remove()));
}

const titleOf = (event) => `${event.label} on ${place(event)}`;

function correctionPanel(first, signal, player, { start_s, end_s }, onChange) {
  const result = h("p.notice.good", { role: "status" });
  const show = (event) => {
    player.timeline.show(start_s === null ? [] : [{ label: event.corrected ?? event.label, start_s, end_s }]);
    fill(result, "Kept as an example of ", tag(event.corrected ?? "none"), h("a", { href: "#/teach" }, "Teach again"));
    result.hidden = !event.corrected;
  };
  const answer = (label) => attempt(async () => {
    const event = await send("PUT", `v1/events/${first.id}/label`, { label });
    show(event);
    onChange(event);
  });
  const ofModel = service.state.models.find(({ name }) => name === first.model)?.labels ?? [];
  const others = [...new Set([...ofModel, ...ownLabels()])].filter((label) => label !== first.label && !RESERVED.includes(label));
  const input = labelInput({ placeholder: "Another label", ariaLabel: "What really happened" });
  const keys = new Map([["c", first.label], ["n", "none"]]);
  onKey(signal, ({ key }) => keys.has(key) && answer(keys.get(key)));
  show(first);
  return h(".stack",
    h(".row",
      button(".primary", () => answer(first.label), icon("check"), "Confirm", h("kbd", "C")),
      button("", () => answer("none"), "Nothing happened", h("kbd", "N")),
      form(".row.end", () => answer(spelled(input.value)), input, h("button", "Correct"))),
    others.length > 0 && h(".row", h("span.hint", "It was"), others.slice(0, 12).map((label) =>
      h("button.chip", { style: tinted(label), onclick: () => answer(label) }, h("span", label)))),
    result);
}
