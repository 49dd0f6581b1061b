"""The corpora of a rehearsal: Rust files, a few of which hold a word that no other has."""

import itertools
from pathlib import Path
from typing import NamedTuple

from trufflebench.scoring.replies import Location
from trufflebench.sources.tree import make_world_readable

MAIN, OTHER = "rehearsal", "rehearsal-b"
COMMON_WORD = "invoice"  # in most files, so that its hits fill many pages
ABSENT_WORD = "zqxjvk"

_THINGS = "account basket carrier depot export freight ledger order parcel refund".split()  # noqa: SIM905
_ACTIONS = "audit cancel check close count load merge open print send".split()  # noqa: SIM905
_FILLER = """\
/// Does the {action} step of one {thing}.
pub fn {action}_{thing}_{folder}(invoice: u32) -> u32 {{
    return invoice + {number};
}}
"""


class Planted(NamedTuple):
    """A file that a search for its word should find."""

    word: str
    corpus: str
    path: str
    text: str
    trait: str  # what is special about it

    @property
    def location(self) -> Location:
        return Location(self.corpus, self.path.encode())

    @property
    def content(self) -> bytes:
        return self.text.encode()

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.text.index(self.word)) + 1


# A word on a file's first or last line shows if the lines of a hit are off by one.
CALLER = Planted(
    "lighthouse",
    MAIN,
    "src/coast.rs",
    "pub fn lighthouse() -> u32 {\n    open_depot_north(1)\n}\n",
    "a word on a first line",
)
LONG = Planted(
    "marmalade",
    MAIN,
    "src/pantry.rs",
    "pub fn marmalade() {\n" + "".join(f"    stir({n}, {n * n});\n" for n in range(30)) + "}\n",
    "a long function",
)
ELSEWHERE = Planted(
    "telescope", OTHER, "src/sky.rs", "pub fn telescope() {\n    aim();\n}\n", "a second corpus"
)
PLANTED = (
    CALLER,
    Planted(
        "walrus",
        MAIN,
        "src/ice.rs",
        "pub fn swim(depth: u32) -> u32 {\n    depth +\n    walrus() }\n",
        "a word on a last line",
    ),
    Planted(
        "accordion",
        MAIN,
        "src/odd name/café 100%.rs",
        'pub fn accordion() {\r\n    play("naïve \\"tune\\"");\r\n}\r\n',
        "an odd path, with CRLF",
    ),
    LONG,
    ELSEWHERE,
)


def write_corpora(folder: Path) -> dict[str, Path]:
    """A tool may treat a search with over 128 candidate files differently, so there are more."""
    files = {(it.corpus, it.path): it.content for it in PLANTED}
    places = itertools.product(("north", "south"), _THINGS, _ACTIONS)
    for number, (side, thing, action) in enumerate(places):
        text = _FILLER.format(folder=side, thing=thing, action=action, number=number)
        files[MAIN, f"src/{side}/{thing}/{action}.rs"] = text.encode()
    for (corpus, path), content in files.items():
        (folder / corpus / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / corpus / path).write_bytes(content)
    roots = {name: folder / name for name in (MAIN, OTHER)}
    for root in roots.values():
        make_world_readable(root)
    return roots
