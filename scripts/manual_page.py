"""Read a page of the manual as steps to follow. The format is described in scripts/test-manual."""

import re
import shlex
import textwrap
from dataclasses import dataclass, field

FENCE = r"^(?P<indent> *)```(?P<info>[^`\n]*)\n(?P<body>.*?)^(?P=indent)```$"
COMMENT = r"^ *<!-- (?P<directive>sandbox|setup): (?P<value>.*?)\s*-->"
BLOCK = re.compile(f"{FENCE}|{COMMENT}", re.MULTILINE | re.DOTALL)


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line: int
    text: str
    fails: bool = False
    retry: bool = False
    expected: str = ""


@dataclass
class Page:
    steps: list[File | Command] = field(default_factory=list)
    # None if the page needs no cluster.
    sandbox_flags: list[str] | None = field(default_factory=list)
    sandbox_files: list[File] = field(default_factory=list)

    def has_commands(self) -> bool:
        return any(isinstance(step, Command) for step in self.steps)


def parse(markdown: str) -> Page:
    r"""Raises ValueError if a fence has an unknown option.

    >>> parse("1. Ask:\n\n   ```sh retry\n   berth top\n   ```\n\n   ```text\n   idle\n   ```\n").steps
    [Command(line=3, text='berth top\n', fails=False, retry=True, expected='idle\n')]
    >>> parse("```sh\ntrue\n```\n```sh not-run\nhelm list\n```\n```text\nberth\n```\n").steps
    [Command(line=1, text='true\n', fails=False, retry=False, expected='')]
    >>> page = parse("```yaml file=a\n1\n```\n<!-- sandbox: --config a -->\n```yaml file=b\n2\n```\n")
    >>> page.sandbox_flags, page.sandbox_files
    (['--config', 'a'], [File(name='a', text='1\n')])
    >>> parse("```sh rerty\ntrue\n```\n")
    Traceback (most recent call last):
    ValueError: line 1: unknown option in ```sh rerty
    """
    page = Page()
    awaiting_output: Command | None = None
    for block in BLOCK.finditer(markdown):
        line = markdown.count("\n", 0, block.start()) + 1
        previous, awaiting_output = awaiting_output, None
        if block["directive"] == "sandbox":
            page.sandbox_flags = None if block["value"] == "none" else shlex.split(block["value"])
            page.sandbox_files = [step for step in page.steps if isinstance(step, File)]
            continue
        if block["directive"] == "setup":
            page.steps.append(Command(line, block["value"]))
            continue

        language, *options = block["info"].split() or [""]
        body = textwrap.dedent(block["body"])
        if options and options[0].startswith("file="):
            page.steps.append(File(options[0].removeprefix("file="), body))
        elif language == "text" and previous:
            previous.expected = body
        elif language == "sh" and "not-run" not in options:
            if not set(options) <= {"fails", "retry"}:
                raise ValueError(f"line {line}: unknown option in ```{block['info']}")
            awaiting_output = Command(line, body, fails="fails" in options, retry="retry" in options)
            page.steps.append(awaiting_output)
    return page
