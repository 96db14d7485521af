"""Cuts text into its top-level JSON values, and an array into its items, each exactly as written."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

# The decoder counts lines from the top for each error, so a large file of something else would take hours.
MAX_SYNTAX_ERRORS = 1_000


def _refuse_constant(name: str) -> None:
    raise ValueError(f"Not valid JSON: it has no {name}. Use null or a string.")


# Only a value's end is wanted from it, so it leaves numbers alone.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse_constant).raw_decode
_SPACE = re.compile(r"[ \t\r\n]*")
_NEXT_OBJECT = re.compile(r"\n(?=\{)")


class Piece(NamedTuple):
    place: str
    text: str = ""
    problem: str | None = None


def split(text: str) -> Iterator[Piece]:
    reader, errors = _Reader(text), 0
    while first := reader.peek():
        start = reader.position
        try:
            if first == "[":
                yield from reader.items()
            else:
                yield reader.value()
        except (ValueError, RecursionError) as error:
            errors += 1
            resume = None if first == "[" else _NEXT_OBJECT.search(text, start)
            gives_up = resume is None or errors >= MAX_SYNTAX_ERRORS
            more = gives_up and (first == "[" or "\n" in text[start:].rstrip())
            ending = " What follows was not checked." if more else ""
            yield Piece(reader.place, problem=_explain(error) + ending)
            if gives_up or resume is None:
                return
            reader.position = resume.end()


def _explain(error: ValueError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return "Nested too deeply. Flatten it."
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    return f"Not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}."


class _Reader:
    def __init__(self, text: str) -> None:
        self.position = 0
        self.place = ""
        self._text = text
        self._line, self._counted_to = 1, 0

    def peek(self) -> str:
        """Moves to the next character that is not white space."""
        space = _SPACE.match(self._text, self.position)
        assert space
        self.position = space.end()
        return self._text[self.position : self.position + 1]

    def value(self, index: int | None = None) -> Piece:
        start = self.position
        self._line += self._text.count("\n", self._counted_to, start)
        self._counted_to = start
        self.place = f"line {self._line}" if index is None else f"index {index} (line {self._line})"
        self.position = _decode(self._text, start)[1]
        return Piece(self.place, self._text[start : self.position])

    def items(self) -> Iterator[Piece]:
        self.position += 1
        index = 0
        while (character := self.peek()) != "]":
            if index:
                if character != ",":
                    raise json.JSONDecodeError("Expecting ',' or ']'", self._text, self.position)
                self.position += 1
                self.peek()
            yield self.value(index)
            index += 1
        self.position += 1
