"""One label that was typed in several ways, such as `Male`, `male` and `MALE `."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._errors import first_few, quoted, warn_about_data
from kinlasso._input.cells import as_text, folded
from kinlasso._input.labels import Label, as_label, places

_WORD = re.compile(r"[^\W\d_]{3}|^no$")
_GENOTYPE = re.compile(r"(?:([a-z])\1+[ /]?)+|(\w+)/\2")
"""In `AaBb` and `Cys/cys`, as in any short code, the case is the meaning."""
_HAPLOTYPE = re.compile(r"[A-Za-z]{1,2}[a-z][A-Z]|[a-z]?[A-Za-z][A-Z][a-z]")
"""Nobody types a short word as `DCe` or `DcE`."""


def merged(words: Iterable[str] | Mapping[str, float]) -> dict[str, str]:
    """Map each word to the commonest of its spellings, or to the first in sorted order of the commonest."""
    counts, chosen = Counter(words), dict[str, str]()
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        chosen.setdefault(_key(word), word)
    coded = {_key(word) for word in counts if _HAPLOTYPE.fullmatch(word)}
    return {word: word if _key(word) in coded else chosen[_key(word)] for word in counts}


def tell_merged(column: str, spellings: Mapping[str, str]) -> None:
    if pairs := [f"{quoted(word)} as {quoted(to)}" for word, to in spellings.items() if word != to]:
        warn_about_data(f"In {quoted(column)}, read {first_few(pairs)}. as_is keeps a column.")


def respelt(values: NDArray[Any], column: str) -> NDArray[Any]:
    """Return a column of labels with each spelt in one way, and say so."""
    if values.dtype.kind not in "OU":
        return values
    cells = values.tolist()
    spellings = merged({word: count for word, count in Counter(cells).items() if isinstance(word, str)})
    if all(word == to for word, to in spellings.items()):
        return values
    tell_merged(column, spellings)
    return np.array([spellings.get(cell, cell) for cell in cells], object)


def find_spelt(wanted: Iterable[Any], labels: Sequence[Label]) -> list[int | None]:
    """Do as `places` does. A label that it does not find may be another spelling of just one of `labels`."""
    found = places(wanted := list(wanted), labels)
    if None not in found:
        return found
    keys = [_key(label) if isinstance(label, str) else None for label in labels]
    counts = Counter(keys)
    by_key = {key: k for k, key in enumerate(keys) if counts[key] == 1}
    return [
        by_key.get(_key(label)) if k is None and isinstance(label, str) else k
        for label, k in zip(map(as_label, wanted), found, strict=True)
    ]


def _key(word: str) -> str:
    plain = " ".join(folded(word).split())
    return plain if _WORD.search(plain) and not _GENOTYPE.fullmatch(plain) else as_text(word)
