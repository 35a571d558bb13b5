"""PDDL text as nested lists of lower-case words, each of which can be traced back to its line."""

import itertools
import json
import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import NamedTuple, TypeAlias

from planrl.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 200

_COMMENT = re.compile(r";.*")
_LINE_END = re.compile(r"\r\n?")


class Text(NamedTuple):
    """PDDL held in memory, to pass in the place of a path.

    Args:
        name: What errors call it.
        content: The PDDL.

    Example:
        Text("row", "(define (domain row) (:predicates (end)) (:action walk :effect (end)))")
    """

    name: str
    content: str


Source: TypeAlias = str | os.PathLike[str] | Text


class Node(list["Node | str"]):
    """One pair of parentheses.

    It keeps only the positions of its first and last token; lines are worked out for an error.
    """

    __slots__ = ("end", "start", "text")
    end: int
    start: int
    text: Text

    @property
    def head(self) -> str:
        """The word that opens the list, or "" if there is none."""
        return self[0] if self and isinstance(self[0], str) else ""

    def error(self, message: str, index: int | None = None) -> InputError:
        """Return an error that points at this list, or at its item `index`."""
        position = self.start
        if index is not None:
            position += 1 + sum(map(_token_count, self[:index]))
        return _error_at(self.text, position, message)

    def expected(self, what: str, index: int) -> InputError:
        """Return an error that says item `index` should have been `what`."""
        found = describe(self[index]) if index < len(self) else "')'"
        return self.error(f"expected {what}, found {found}", index)

    def word(self, index: int, what: str) -> str:
        """Return item `index`, which must be a word."""
        if index < len(self) and isinstance(item := self[index], str):
            return item
        raise self.expected(what, index)

    def child(self, index: int, what: str) -> "Node":
        """Return item `index`, which must be a list."""
        if index < len(self) and isinstance(item := self[index], Node):
            return item
        raise self.expected(what, index)

    def children(self, first: int, what: str) -> list["Node"]:
        """Return the items from `first` on, which must all be lists."""
        return [self.child(index, what) for index in range(first, len(self))]

    def require_end(self, index: int) -> None:
        """Refuse items from `index` on."""
        if index < len(self):
            raise self.expected(f"')' to close {describe(self)}", index)


def describe(item: Node | str) -> str:
    """Spell an item briefly and printably, for a message."""
    if isinstance(item, str):
        return repr(item[:60])
    return f"({repr(item.head[:60])[1:-1]} ...)" if item else "()"


def parse(source: Source) -> Node:
    """Return a node that holds everything at the top level of a file."""
    text = _clean(source if isinstance(source, Text) else _load(source))
    root = node = Node()
    root.text, root.start = text, -1
    parents: list[Node] = []
    for position, token in enumerate(_tokens(text.content)):
        if token == "(":
            parents.append(node)
            node = Node()
            node.text, node.start = text, position
            parents[-1].append(node)
            if len(parents) > MAX_NESTING:
                raise node.error(f"parentheses nest deeper than the limit of {MAX_NESTING}")
        elif token != ")":
            node.append(sys.intern(token))
        elif parents:
            node.end = position
            node = parents.pop()
        else:
            raise _unopened(root, position)
    if parents:
        raise _unclosed([*parents, node][1], node)
    return root


def _load(source: object) -> Text:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path or a Text, found one {type(source).__name__}")
    path = Path(source)
    if "(define" in str(path).lower():
        raise InputError("expected a path, found PDDL: pass it as planrl.planning.Text(name, pddl)")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    return Text(str(path), data.decode(json.detect_encoding(data), errors="replace"))


def _clean(text: Text) -> Text:
    content = _LINE_END.sub("\n", text.content.replace("\ufeff", ""))
    return Text(text.name, unicodedata.normalize("NFC", _COMMENT.sub("", content).lower()))


def _tokens(content: str) -> list[str]:
    return content.replace("(", " ( ").replace(")", " ) ").replace("?", " ?").split()


def _token_count(item: Node | str) -> int:
    return 1 if isinstance(item, str) else item.end - item.start + 1


def _error_at(text: Text, position: int, message: str) -> InputError:
    lines = text.content.rstrip().split("\n")
    totals = itertools.accumulate(len(_tokens(line)) for line in lines)
    line = next((number for number, total in enumerate(totals, 1) if total > position), len(lines))
    return InputError(f"{text.name}:{line}: {message}")


def _unopened(root: Node, position: int) -> InputError:
    """Point at what was left outside a definition that closed early, or else at the spare ')'."""
    if len(root) > 1 and isinstance(root[0], Node) and root[0].head == "define":
        return root.error(
            f"found {describe(root[1])} after the end of (define ...): "
            "there is one ')' too many before it",
            1,
        )
    return _error_at(root.text, position, "found a ')' that closes nothing")


def _unclosed(outermost: Node, innermost: Node) -> InputError:
    """Point at the section that swallowed the next one, or else at the innermost open list."""
    for section in outermost:
        if isinstance(section, Node) and (swallowed := _find_section(section)):
            return section.error(
                f"expected ')' to close {describe(section)} before {describe(swallowed)}"
            )
    return innermost.error(
        f"expected ')' to close {describe(innermost)}, found the end of the file"
    )


def _find_section(node: Node) -> Node | None:
    for item in node:
        if isinstance(item, Node) and (
            found := item if item.head[:1] == ":" else _find_section(item)
        ):
            return found
    return None
