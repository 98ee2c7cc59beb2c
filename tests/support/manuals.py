"""The lines to copy in the pages under docs/."""

import re
from pathlib import Path


def first_block(page, language):
    text = (Path(__file__).resolve().parents[2] / "docs" / page).read_text()
    return re.search(rf"^```{language}\n(.*?)^```", text, re.M | re.S)[1]
