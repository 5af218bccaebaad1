"""Self-contained HTML pages. Every piece of text is escaped here, and nowhere else."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Self

from matplotlib.figure import Figure

from npml_ros.files import write_atomically

BLUE, ORANGE, GREY, INK = "#1f6feb", "#d9620f", "#8b949e", "#1f2328"

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2328; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem }
img { max-width: 100% } table { border-collapse: collapse }
td, th { padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid #d8dee4; text-align: left }
.tiles { display: flex; flex-wrap: wrap; gap: 1rem }
.tiles div { flex: 1; min-width: 10rem; background: #f6f8fa; padding: 1rem; border-radius: 6px }
.tiles b { display: block; font-size: 1.6rem }
"""


class Page:
    """Each method appends a part, and returns the page."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), [f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str) -> Self:
        """A section's heading."""
        return self._add(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> Self:
        """Plain text."""
        return self._add(f"<p>{escape(text)}</p>")

    def tiles(self, figures: Iterable[tuple[str, str]]) -> Self:
        """Headline figures, each as its value and what it is."""
        tiles = "".join(
            f"<div><b>{escape(value)}</b>{escape(label)}</div>" for value, label in figures
        )
        return self._add(f'<div class="tiles">{tiles}</div>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Self:
        """A table of text."""

        def line(tag: str, cells: Sequence[object]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
            )

        return self._add(
            f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
        )

    def figure(self, figure: Figure, description: str) -> Self:
        """A plot, embedded in the page."""
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130)
        data = base64.b64encode(image.getvalue()).decode()
        return self._add(
            f'<p><img alt="{escape(description)}" src="data:image/png;base64,{data}"></p>'
        )

    def write(self, path: Path) -> None:
        """Save the page."""
        html = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width">'
            f"<title>{self._title}</title><style>{_STYLE}</style></head>\n"
            f"<body>\n{''.join(self._parts)}\n</body></html>\n"
        )
        write_atomically(path, html.encode())

    def _add(self, html: str) -> Self:
        self._parts.append(html)
        return self
