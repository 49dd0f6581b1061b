"""A colour of its own for each arm, however many there are."""

# Okabe and Ito's, which stay apart in the common kinds of colour blindness.
_FIRST = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a8f98", "#b5a300")
_GOLDEN_ANGLE = 137.508  # each hue falls into the widest gap that the earlier ones left
_LIGHTNESS = (0.55, 0.75, 0.65)


def colour(number: int) -> str:
    if number < len(_FIRST):
        return _FIRST[number]
    return f"oklch({_LIGHTNESS[number % len(_LIGHTNESS)]} 0.15 {number * _GOLDEN_ANGLE % 360:.1f})"
