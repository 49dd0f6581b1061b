"""Counts of bytes, as people read them."""

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def mebibytes(size: float, digits: int = 0) -> str:
    return f"{size / MIB:,.{digits}f} MiB"


def gibibytes(size: float, digits: int = 2) -> str:
    return f"{size / GIB:,.{digits}f} GiB"


def in_largest_unit(size: int) -> str:
    for unit, factor in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size} B"
