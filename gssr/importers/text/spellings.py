"""The ways in which people spell a moment. The patterns match shapes, in which every digit is 0."""

import re
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PARTS = {
    "Y": "(?P<year>0000)",
    "y": "(?P<year>0000|00)",
    "M": "(?P<month>00?)",
    "D": "(?P<day>00?)(?:st|nd|rd|th)?",
    "N": f"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\\.?",
    "W": r"(?:[^\W\d_]{2,9}\.?,? +)??",
    "T": (
        "(?P<hour>00?):(?P<minute>00)(?::(?P<second>00)(?:[.,](?P<part>0+))?)?"
        r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
        r"(?: ?(?P<zone>z|utc|gmt)\b)?(?: ?(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)?"
        r"(?: (?:[a-z]{1,3}[sd]t|[cewmihsgk]{2}t|msk)\b)?"
    ),
    "P": "(?P<hour>00)[-_.]?(?P<minute>00)[-_.]?(?P<second>00)(?:[.,_](?P<part>0+))?(?P<zone>z)?",
    "~": "(?:,? +(?:at |- )?|[-t_:])",
}
#: Where day and month can be either way round, they are `either` and `other`.
_DATES = (
    "{W}{Y}(?:[-/._]|年){M}(?:[-/._]|月){D}日?",
    "{Y}(?P<month>00)(?P<day>00)",
    r"{W}(?P<day>00?)\. ?{M}\. ?{y}",
    "{W}(?P<either>00?)[-/](?P<other>00?)[-/]{y}",
    r"{W}{D}\.?[-/ ]?{N}(?:(?:[-/]|,? ){y})?",
    "{W}{N}[- ] ?{D}(?:(?:-|,? ){Y})?",
    "{Y}[-/ ]{N}[-/ ]{D}",
)
_SPELLINGS = [
    re.compile(rf"\s*[\[(]?{pattern}[\])]?".format(**_PARTS), re.IGNORECASE)
    for pattern in (
        "{W}{N} +{D} +{T} +{Y}",
        *(date + "{~}{T}" for date in _DATES),
        *(date + "[-_t ]?{P}" for date in _DATES[:2]),
        # A spreadsheet saves a time that has a fraction as minutes and seconds alone.
        "(?P<minute>00):(?P<second>00)[.,](?P<part>0+)",
        "{T}",
    )
]
_NUMBER = re.compile(r"\s*\[?(?P<number>0{1,19})(?:[.,](?P<part>0+))?\]?")
#: Unix seconds have this many digits from 1973 on.
UNIX_DIGITS = 9


class Spelling(NamedTuple):
    #: Where each run of digits lies, in bytes.
    spans: dict[str, tuple[int, int]]
    #: The parts that are no digits, in lower case.
    words: dict[str, str]

    @property
    def month(self) -> int:
        return _MONTHS.index(self.words["name"]) + 1

    @property
    def kind(self) -> str:
        """date, yearless, day (a time of day), hour (a time within the hour), unix, or number."""
        if "number" in self.spans:
            start, end = self.spans["number"]
            return "unix" if end - start >= UNIX_DIGITS else "number"
        if "year" in self.spans:
            return "date"
        return "yearless" if "day" in self.spans else "day" if "hour" in self.spans else "hour"


def spelling_of(shape: bytes) -> Spelling | None:
    text = shape.decode(errors="replace").rstrip()
    if len(text) > 80 or "\ufffd" in text:
        return None
    match = next(filter(None, (pattern.fullmatch(text) for pattern in (*_SPELLINGS, _NUMBER))), None)
    if not match:
        return None
    found = {name: value for name, value in match.groupdict().items() if value}
    starts = {name: len(text[: match.start(name)].encode()) for name, value in found.items() if value[0] == "0"}
    spans = {name: (start, start + len(found[name])) for name, start in starts.items()}
    return Spelling(spans, {name: value.casefold() for name, value in found.items() if name not in spans})


def leading_time(shape: bytes) -> int:
    """The length of the time that a line starts with, or 0."""
    text = shape[:80].decode("ascii", "replace")
    if not ("0:00" in text or "00-00-00" in text or "0" * 6 in text[:16]):
        return 0
    match = next(filter(None, (pattern.match(text) for pattern in (*_SPELLINGS, _NUMBER))), None)
    if not match or (match.re is _NUMBER and len(match["number"]) < UNIX_DIGITS):
        return 0
    return match.end()
