from matplotlib.figure import Figure


def draw(costs, path):
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.subplots()
    colours = {"window": "#9aa3ad", "alone": "#8fc1e8", "service": "#1f6fb2"}
    bars = axes.barh(
        list(costs),
        [cost.median for cost in costs.values()],
        xerr=list(
            zip(*((c.median - c.low, c.high - c.median) for c in costs.values()), strict=True)
        ),
        color=[next(c for word, c in colours.items() if word in name) for name in costs],
    )
    axes.bar_label(bars, [f"{cost.median:.1f}" for cost in costs.values()], padding=4)
    axes.invert_yaxis()
    axes.set_xlabel("CPU milliseconds a prediction: the median, and the quartiles")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
