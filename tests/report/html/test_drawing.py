import pytest

from trufflebench.report.html.colours import colour
from trufflebench.report.html.drawing import Axis, Band, Chart, Line

CHART = Chart("", Axis("", 20), Axis("", 5, low=1))


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis("", 7513), ["0", "2,000", "4,000", "6,000"]),
        (Axis("", 1, is_share=True), ["0%", "20%", "40%", "60%", "80%", "100%"]),
        (Axis("", 0.93, low=0.71), ["0.75", "0.80", "0.85", "0.90"]),
        (Axis("", 0), ["0.0"]),
    ],
)
def test_ticks_are_round_numbers(axis, labels):
    assert [text for _, text in axis.ticks()] == labels


def test_a_line_is_scaled_to_its_axes_and_breaks_at_an_unknown_reading():
    points = [(0, 1), (5, 5), (6, None), (10, 2), (11, None), (15, 3), (20, 4)]
    assert CHART.path_of(Line("", "", points)) == "M0 1000h0L250 0M500 750h0M750 500h0L1000 250"
    assert CHART.path_of(Line("", "", points[:2], is_steps=True)) == "M0 1000h0H250V0"
    assert CHART.outline_of(Band("", "", [(5, 10)])) == "M250 0V1000H500V0z"
    assert (CHART.across(5), CHART.down(4)) == ("25.00%", "25.00%")


def test_no_two_arms_share_a_colour():
    assert len(set(map(colour, range(256)))) == 256
