"""Free text: telling it from categories and ids, and counting its words."""

import re
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff"
WORD = rf"[{_SIGNS}]|[^\W{_SIGNS}]{{2,}}"
# In telling text from ids, a word has no digit and does not hang on another by a sign, as those of an address do.
_PLAIN_WORD = re.compile(rf"[{_SIGNS}]|(?<![^\s|,;(\"'\[])[^\W\d_]+(?=[\s|,;:!?)\"'\]]|\.?$|\.\s)")
SAMPLED_CELLS = 5000
FEWEST_WORDS, MANY_WORDS = 2.0, 6.0
# Text has at least this share of rows whose cell no other row has, or else many long cells.
LEAST_UNIQUE, MANY_CELLS = 0.3, 100
# In text, at least this share of the words come up in other cells too.
LEAST_SHARED = 0.4


def is_free_text(codes: np.ndarray, cells: np.ndarray) -> bool:
    """Tell free text from categories, which repeat as a whole, and from ids, whose words do not repeat."""
    counts = np.bincount(codes, minlength=len(cells))[cells != ""]
    sample = np.sort(cells[cells != ""])[:: 1 + len(counts) // SAMPLED_CELLS]
    words = [set(_PLAIN_WORD.findall(cell.lower())) for cell in sample]
    holders = np.array(list(Counter(word for own in words for word in own).values()))
    length = holders.sum() / max(len(sample), 1)
    if length < FEWEST_WORDS or holders[holders > 1].sum() < LEAST_SHARED * holders.sum():
        return False
    return bool(
        (counts == 1).sum() >= LEAST_UNIQUE * counts.sum() or (length >= MANY_WORDS and len(counts) > MANY_CELLS)
    )


def count_words(cells: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the counts, [cells, words], and the words in their alphabetical order."""
    from sklearn.feature_extraction.text import CountVectorizer

    if not any(re.search(WORD, cell) for cell in cells):
        return sparse.csr_array((len(cells), 0), dtype=np.float32), np.zeros(0, object)
    counter = CountVectorizer(token_pattern=WORD, dtype=np.float32)
    return sparse.csr_array(counter.fit_transform(cells)), counter.get_feature_names_out()


def weighting() -> Any:
    from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer(sublinear_tf=True)
