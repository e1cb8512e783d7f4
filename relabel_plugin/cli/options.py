"""Options that several commands share."""

from argparse import ArgumentParser
from collections.abc import Callable

# By name: the function that adds the arguments, whose docstring is the help, and the one to run.
Commands = dict[str, tuple[Callable[[ArgumentParser], None], Callable[..., None]]]


def add_reader_arguments(parser: ArgumentParser) -> None:
    """The fields of `CorpusParser`."""
    add = parser.add_argument
    conventions = "standard, inclusive, one_based, one_based_inclusive, characters, utf16 or crlf"
    add("--layout", metavar="NAME", help="the file format (default: detected)")
    add("--spans", metavar="NAME", help=f"the span convention: {conventions}")
    add("--language", metavar="CODE", help="of the records that declare none, such as de or zh")
    add("--tag-names", metavar="NAMES", help="of integer tags: O,B-PER,... or a file that has them")
    add("--tag-column", metavar="COLUMN", help="its name, or its number from 1 (default: detected)")


def add_max_set_aside_argument(parser: ArgumentParser) -> None:
    description = "the fraction of unusable rows above which the exit status is 1 (default: 0.1)"
    parser.add_argument("--max-set-aside", metavar="FRACTION", type=float, help=description)


def add_include_package_argument(parser: ArgumentParser) -> None:
    description = "import a module that registers custom components; may be repeated"
    parser.add_argument("--include-package", metavar="MODULE", action="append", help=description)


def add_output_arguments(parser: ArgumentParser, description: str) -> None:
    parser.add_argument("--output", metavar="FILE", required=True, help=description)
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
