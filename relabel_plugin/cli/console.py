"""Messages and tables on the terminal."""

import re
import sys
from collections.abc import Iterable
from typing import IO


def print_message(message: str, stream: IO[str] | None = None) -> None:
    """To stderr by default. Control characters, which may come from user files, are escaped."""
    escaped = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], message)
    print(escaped, file=stream or sys.stderr)


def print_statistics(title: str, statistics: Iterable[tuple], stream: IO[str]) -> None:
    rows = list(statistics)
    width = max(len(name) for name, *_ in rows)
    print_message(title, stream)
    for name, value, total in rows:
        text = value if isinstance(value, str) else f"{value:,}"
        percentage = f" ({value / total:.1%})" if total and value else ""
        print_message(f"  {name:{width}}  {text}{percentage}", stream)
    print_message("", stream)
