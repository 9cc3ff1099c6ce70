// What the page's panels share. Text only ever enters the page as text nodes.

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export async function call(path, options = {}) {
  const response = await fetch(path, options);
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

export const get = async (path) => (await call(path)).json();

export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method, headers, body: JSON.stringify(body) })).json();
}

/** Shows `waiting` in the note, and then the work's result or its error. */
export async function noting(note, waiting, work) {
  note.classList.remove("failed");
  note.textContent = waiting;
  try {
    note.textContent = await work();
  } catch (error) {
    note.classList.add("failed");
    note.textContent = error.message;
  }
}

const hues = new Map();

/** Each new label is a golden angle on from the last. */
export function colour(label) {
  if (label === "none") return "#66708a";
  if (!hues.has(label)) hues.set(label, (170 + hues.size * 137.5) % 360);
  return `oklch(76% 0.13 ${hues.get(label)})`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export function showScores(box, scores) {
  const entries = Object.entries(scores);
  while (box.children.length > entries.length) box.lastChild.remove();
  entries.forEach(([label, score], index) => {
    const track = element("div", "track", element("div", ""));
    const row = box.children[index]
      ?? box.appendChild(element("div", "score", element("span", ""), element("span", "hint"), track));
    row.children[0].textContent = label;
    row.children[1].textContent = percent(score);
    Object.assign(row.lastChild.firstChild.style, { width: percent(score), background: colour(label) });
  });
}

export function setOptions(select, options) {
  const wanted = JSON.stringify(options);
  if (select.dataset.options === wanted) return;
  const chosen = select.value;
  select.dataset.options = wanted;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}
