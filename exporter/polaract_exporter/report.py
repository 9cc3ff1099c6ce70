"""An evaluation as text, and as a page."""

from html import escape
from typing import Any

TITLES = {
    "top1": "top-1",
    "macro_accuracy": "macro accuracy",
    "f1": "F1",
    "macro_precision": "macro precision",
    "mean_average_precision": "mean average precision",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 60em; margin: 2em auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
td, th { padding: .3em .8em; border-bottom: 1px solid #dde2ea; text-align: left; }
.matrix td { text-align: center; min-width: 1.4em; }
.matrix thead th { writing-mode: vertical-rl; rotate: 180deg; border: 0; }
"""


def figures(details: dict[str, Any]) -> list[tuple[str, str, str]]:
    bounds = {k: f"{low:.3f} to {high:.3f}" for k, (low, high) in details["intervals"].items()}
    return [(title, f"{details[key]:.3f}", bounds.get(key, "")) for key, title in TITLES.items()]


def mistakes(details: dict[str, Any]) -> list[dict[str, Any]]:
    return [p for p in details["predictions"] if p["label"] != p["truth"]]


def as_text(details: dict[str, Any]) -> str:
    lines = [f"{details['clips']} clips, with 95% intervals"]
    lines += [
        f"  {title:24}{value}  {bounds}".rstrip() for title, value, bounds in figures(details)
    ]
    lines += ["Recall", *(f"  {label:23} {x:.3f}" for label, x in details["recall"].items())]
    wrong = [f"  {p['clip']}: {p['truth']}, taken for {p['label']}" for p in mistakes(details)]
    return "\n".join([*lines, "Wrong", *wrong] if wrong else lines)


def as_html(model: str, details: dict[str, Any]) -> str:
    wrong = [(p["clip"], p["truth"], p["label"], f"{p['score']:.2f}") for p in mistakes(details)]
    return f"""<!doctype html>
<meta charset="utf-8"><title>{escape(model)}</title><style>{_STYLE}</style>
<h1>{escape(model)} on {details["clips"]} clips</h1>
{_table(("", "value", "95% interval"), figures(details))}
<h2>Confusion and recall</h2><p>Rows are true labels, and columns the model's answers.</p>
{_matrix(details)}
<h2>Wrong answers: {len(wrong)}</h2>
{_table(("clip", "truth", "answer", "score"), wrong) if wrong else ""}
"""


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = [_cells("th", header), *(_cells("td", row) for row in rows)]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _cells(tag: str, texts: Any) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _matrix(details: dict[str, Any]) -> str:
    rows = []
    for place, (label, counts) in enumerate(
        zip(details["labels"], details["confusion"], strict=True)
    ):
        cells = "".join(
            f'<td style="background: rgb({"60 170 110" if column == place else "230 90 70"} / '
            f'{0.8 * count / max(sum(counts), 1):.2f})">{count or ""}</td>'
            for column, count in enumerate(counts)
        )
        recall = f"{details['recall'][label]:.2f}" if label in details["recall"] else ""
        rows.append(f"<tr><th>{escape(label)}</th>{cells}<td>{recall}</td></tr>")
    header = _cells("th", ["", *details["labels"], "recall"])
    return f'<table class="matrix"><thead><tr>{header}</tr></thead>{"".join(rows)}</table>'
