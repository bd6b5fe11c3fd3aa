"""Finds the numbers of a text, and lists the spellings that have the same value."""

import math
import re
import unicodedata
from decimal import Decimal

MULTIPLIERS = "百千万萬亿億"
SCALED_PART = rf"(\d{{1,9}}(?:[.,]\d{{1,6}})?)([{MULTIPLIERS}]{{1,2}})"
# 3万5 is 35,000, but 3万500 is 30,500.
SCALED_NUMBER = rf"(?:{SCALED_PART}){{1,4}}(\d{{0,8}})(?![\d米克瓦卡分])"
# A date, a time, a version or a range is one number, so that its parts keep their order.
PLAIN_NUMBER = r"\d++(?:[.,:/'’–-]\d++|[ \xa0\u202f]\d{3}(?!\d))*+"
NUMBER = re.compile(rf"(?:(?<![^\s(])[-−+])?(?:{SCALED_NUMBER}|{PLAIN_NUMBER})")
DECIMAL_NUMBER = re.compile(r"[-+]?(?:\d+|\d{1,3}([., '’])\d{3}(?:\1\d{3})*)(?:(?!\1)[.,]\d+)?")
SWAPPED_SEPARATORS = str.maketrans(".,", ",.")
EQUIVALENT_SIGNS = str.maketrans("\xa0\u202f−–", "  --")


def list_numbers(text: str) -> list[str]:
    return [match[0] for match in NUMBER.finditer(text)]


def normalise_number(number: str) -> str:
    """Return the number in ASCII digits, with multipliers such as 万 applied."""
    number = re.sub(r"[^\D0-9]", lambda digit: str(unicodedata.digit(digit[0])), number).translate(EQUIVALENT_SIGNS)
    if not (parts := re.findall(SCALED_PART, number)):
        return number
    total = Decimal(0)
    for digits, multipliers in parts:
        scale = math.prod(int(unicodedata.numeric(multiplier)) for multiplier in multipliers)
        # In 3千5百万, the last multiplier scales all that precedes it.
        if 0 < total < scale:
            total *= int(unicodedata.numeric(multipliers[-1]))
        total += Decimal(digits.replace(",", "")) * scale
    remainder = re.split(f"[{MULTIPLIERS}]", number)[-1]
    total += int(remainder or 0) * (scale // 10 if len(remainder) == 1 else 1)
    return f"{'-' if number[0] == '-' else ''}{total.normalize():f}"


def list_spellings(number: str) -> set[str]:
    """Return the normalised spellings that a translation may use, such as 1,249.95 for 1.249,95."""
    number = normalise_number(number)
    spellings = {number}
    if number.isdigit() and 4 < len(number) < 30 and number[0] != "0":
        number = f"{int(number):,}"
    if match := DECIMAL_NUMBER.fullmatch(number):
        spellings |= {number, number.translate(SWAPPED_SEPARATORS)}
        group_separator = match[1]
        # A single full stop or comma may be the decimal separator.
        if group_separator and (group_separator in " '’" or len(re.findall(r"\D\d", number.lstrip("-+"))) > 1):
            for separator, decimal_separator in (",.", ".,", " ,", " .", ("", "."), ("", ",")):
                table = {".": decimal_separator, ",": decimal_separator, group_separator: separator}
                spellings.add("".join(table.get(character, character) for character in number))
    return spellings
