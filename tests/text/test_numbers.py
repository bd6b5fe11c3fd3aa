import pytest

from dragoman.text.checks import count_wrong_numbers


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("kostet 1.249,95 Euro.", "costs 1,249.95 euros."),
        ("kostet 1 249,95 Euro", "costs 1249.95 euros"),
        ("10000 Leute", "10,000 people"),
        ("४३ लोग", "43 people"),
        ("3万人", "30,000 people"),
        ("3万5千人", "35000 people"),
        ("1.5亿", "150,000,000"),
        ("3千5百万", "35,000,000"),
        ("3 Hunde und 3 Katzen", "Three dogs and 3 cats"),
        ("von 5 bis 14:52", "until 14:52 from 5"),
    ],
)
def test_equal_values_are_accepted(source, translation):
    assert count_wrong_numbers(source, translation, {"3": "three"}) == (0, 0)


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("1.249,95", "1.249.95"),
        ("1,249", "1249"),
        ("12,49", "1,249"),
        ("Version 2.10.3", "version 2,10,3"),
        ("2031-03-17", "2031-17-03"),
        ("bei -5 Grad", "at 5 degrees"),
        ("3万", "3"),
        ("4711", "47110"),
        ("3 und 3", "three"),
        ("4 Hunde", "three dogs"),
    ],
)
def test_other_values_are_rejected(source, translation):
    missing_count, _ = count_wrong_numbers(source, translation, {"3": "three"})
    assert missing_count == 1
