"""An SVG chart of results: a panel of bars for each row."""

from html import escape

from .contestants import RIVALS, program_of
from .plan import ROWS
from .results import Result, medians

COLUMNS = 3
PANEL_WIDTH = 330
NAME_WIDTH = 115
BAR_WIDTH = 155
LINE = 17
MARGIN = 15
OUR_COLOUR, PEER_COLOUR, OTHER_COLOUR = "#d9480f", "#5c7c99", "#c5ccd3"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _colour(name: str) -> str:
    if name.startswith("kafka-txn"):
        return OUR_COLOUR
    return PEER_COLOUR if program_of(name) in RIVALS else OTHER_COLOUR


def _panel(row: str, figures: dict[str, float], left: int, top: int) -> list[str]:
    """The best comes first, and bars start at zero."""
    metric = ROWS[row].metric
    shapes = [
        _text(left, top + LINE, row, 'font-weight="bold" font-size="13"'),
        _text(
            left,
            top + 2 * LINE - 2,
            f"{metric.unit}; {'more' if metric.is_rate else 'less'} is better",
            'fill="#666"',
        ),
    ]
    for place, name in enumerate(sorted(figures, key=figures.__getitem__, reverse=metric.is_rate)):
        x, y, figure = left + NAME_WIDTH, top + (place + 3) * LINE, figures[name]
        width = BAR_WIDTH * figure / max(figures.values())
        shapes += [
            _text(x - 6, y, name, 'text-anchor="end"'),
            f'<rect x="{x}" y="{y - 11}" width="{width:.1f}" height="13" fill="{_colour(name)}"/>',
            _text(x + width + 4, y, f"{figure:,.{0 if figure >= 20 else 1}f}"),
        ]
    return shapes


def chart(results: list[Result]) -> str:
    panels = [(row, figures) for row in ROWS if (figures := medians(results, row))]
    if not panels:
        raise ValueError("there are no results to draw")
    shapes, top = [], 0
    for start in range(0, len(panels), COLUMNS):
        band = panels[start : start + COLUMNS]
        for column, (row, figures) in enumerate(band):
            shapes += _panel(row, figures, MARGIN + column * PANEL_WIDTH, top)
        top += (max(len(figures) for _, figures in band) + 3) * LINE
    width = MARGIN + min(len(panels), COLUMNS) * PANEL_WIDTH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="11">',
            "<title>Kafka clients compared: the median of each workload</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
