"""The Markdown table of results."""

import statistics
from collections.abc import Callable

from .contestants import CONTESTANTS, OURS, program_of
from .plan import COMMIT_RATE, CPU, LATENCY, ROWS, START_UP, THROUGHPUT, Figures
from .results import Result, Standing, losses, standings

LEGEND = """\
Bold is the median in the unit of its section, ± half the range. Then come records/s (M) or CPU (ns),
peak RSS, and p50/p99 latency in ms. The lead is how many times better kafka-txn is than the best peer."""


def cell(row: str, results: list[Result]) -> str:
    runs = [result.figures for result in results if result.error is None]
    failures = [f"**{len(results) - len(runs)} failed**"] if len(runs) < len(results) else []
    return " ".join((_summary(row, runs) if runs else []) + failures)


def _summary(row: str, runs: list[Figures]) -> list[str]:
    def median(figure: Callable[[Figures], float]) -> float:
        return statistics.median(map(figure, runs))

    metric = ROWS[row].metric
    headlines, middle = [metric.of(run) for run in runs], median(metric.of)
    words = [
        f"**{middle:.{0 if middle >= 20 else 1}f}** ±{(max(headlines) - min(headlines)) / 2 / middle:.0%}"
    ]
    if metric in (CPU, THROUGHPUT):
        words.append(f"{median(THROUGHPUT.of) / 1e3:.2f}M" if metric is CPU else f"{median(CPU.of):.0f}ns")
        words.append(f"{median(lambda run: run['rss_kb'] / 1024):.0f}MB")
    if metric is not START_UP and (p50 := median(lambda run: run["p50_ms"])):
        words.append(f"{p50:.4g}/{median(lambda run: run['p99_ms']):.4g}")
    return words


def _verdict(found: list[Standing]) -> list[str]:
    def label(standing: Standing) -> str:
        return "" if standing.build == OURS else f"{standing.build.removeprefix(f'{OURS}-')}: "

    def outcome(standing: Standing) -> str:
        return "met" if standing.is_met else "**missed**" if standing.is_complete else "**not judged**"

    return [
        found[0].peer if found else "",
        "; ".join(f"{label(it)}{it.advantage:.2f}x" for it in found),
        "; ".join(f"{label(it)}{it.target:g}x {outcome(it)}" for it in found if it.target),
    ]


def table(results: list[Result]) -> str:
    order = {name: place for place, name in enumerate(CONTESTANTS)}
    names = sorted(
        {r.contestant for r in results}, key=lambda name: (order.get(program_of(name), len(order)), name)
    )
    rows = [row for row in ROWS if any(result.row == row for result in results)]
    heading = ["", *names, "Best peer", "Lead", "Target"]
    lines = [heading, ["---"] * len(heading)]
    for metric in (CPU, THROUGHPUT, LATENCY, COMMIT_RATE, START_UP):
        if section := [row for row in rows if ROWS[row].metric is metric]:
            lines.append([f"**{metric.unit}**"] + [""] * (len(heading) - 1))
        for row in section:
            cells = [
                cell(row, [r for r in results if (r.row, r.contestant) == (row, name)]) for name in names
            ]
            lines.append([row, *cells, *_verdict(standings(results, row))])
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" + LEGEND
    if behind := "".join(f"\n- {loss}" for row in rows for loss in losses(results, row)):
        text += "\n\nPeers that were ahead of kafka-txn:\n" + behind
    return text
