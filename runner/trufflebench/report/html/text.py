"""Text from manifests and subjects, made fit for a page: it is shown, and never obeyed."""

import json
from typing import Any

from markupsafe import Markup

from trufflebench.report.publishing import published
from trufflebench.support.progress import printable


def visible(text: str) -> str:
    """Spell out what would be invisible, reorder its neighbours, or fail to encode. Tabs stay."""
    text = published(text)
    if text.isprintable():
        return text
    return "\t".join(part if part.isprintable() else printable(part) for part in text.split("\t"))


def script_json(data: Any) -> Markup:
    """JSON that cannot end the script element around it."""
    dumped = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return Markup(dumped.replace("<", "\\u003c"))
