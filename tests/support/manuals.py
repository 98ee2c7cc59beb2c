"""The examples in README.md, docs/ and man/.

In Markdown, a fenced block is an example if its fence names a language. In a manual page, every
fenced block is one. test_docs.py insists that some test asks for each, with literal arguments.
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
_FENCED = re.compile(r"^[ \t]*(```+|~~~+) *(.*)\n((?:.*\n)*?)[ \t]*\1[ \t]*$", re.MULTILINE)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def is_example(self):
        return bool(self.language) or self.page.endswith(".scd")


def pages():
    return [str(path.relative_to(CHECKOUT))
            for pattern in ("README.md", "docs/**/*.md", "man/*.scd")
            for path in sorted(CHECKOUT.glob(pattern))]


def blocks(page):
    text = (CHECKOUT / page).read_text()
    return [Block(page, text.count("\n", 0, found.start()) + 1, found[2], textwrap.dedent(found[3]))
            for found in _FENCED.finditer(text)]


def example(page, words):
    """The text of the page's one example that holds these words."""
    found = [block.text for block in blocks(page) if block.is_example and words in block.text]
    assert len(found) == 1, f"{len(found)} examples in {page} hold {words!r}"
    return found[0]


def first_block(page, language):
    """The text of the first example in that language, of a page under docs/."""
    return next(block.text for block in blocks(f"docs/{page}") if block.language == language)
