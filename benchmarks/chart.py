"""Latency against load, from the open-loop scenarios."""

from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.trials import SCENARIOS, Results, best
from quotad.bench.load import Measurement


def draw_latency_chart(results: Results, path: Path) -> None:
    curves: dict[str, list[Measurement]] = defaultdict(list)
    for name in sorted(results, key=lambda name: SCENARIOS[name].share_of_peak):
        for server, trials in results[name].items() if 0 < SCENARIOS[name].share_of_peak < 1 else ():
            curves[server].append(best(name, trials).measurement)
    if not curves:
        return
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for server, points in curves.items():
        rates = [point.operations_per_second for point in points]
        [line] = axes.plot(rates, [point.latency_ms.p99 for point in points], "o-", label=f"{server}, p99")
        medians = [point.latency_ms.p50 for point in points]
        axes.plot(rates, medians, ".--", color=line.get_color(), label=f"{server}, median")
    axes.set(xlabel="Durable operations a second", ylabel="Latency, ms", yscale="log", xlim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(curves), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
