"""Results that show as a table and a sentence, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from html import escape


class Printed(ABC):
    """A result says what its table and its sentences are, and this lays them out."""

    @abstractmethod
    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        """Return the rows with the header first, each column's side as in `aligned`, and the sentences."""

    def __str__(self) -> str:
        rows, sides, sentences = self._layout()
        lines = aligned([list(map(printable, row)) for row in rows], sides)
        return "\n".join([*lines, "", *map(printable, sentences)])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        (header, *rows), sides, sentences = self._layout()
        styles = [f'style="text-align: {"left" if side == "<" else "right"}"' for side in sides]

        def line(cells: list[str], tag: str) -> str:
            pairs = zip(cells, styles, strict=True)
            return f"<tr>{''.join(f'<{tag} {style}>{escape(cell)}</{tag}>' for cell, style in pairs)}</tr>"

        table = f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"
        return table + "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def aligned(rows: list[list[str]], sides: str) -> list[str]:
    """Return the lines of a text table. `sides` aligns each column to the left ("<") or the right (">")."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]


def printable(text: object) -> str:
    """Escape the control characters in text from a user's file, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
