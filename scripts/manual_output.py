"""Compare a command's output with the output that the manual shows."""

import re

MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
TIME = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?"

# Text that differs from run to run. Where the manual has one kind, the output may have any text of the same kind.
VARYING = {
    "date": rf"\b(?:\d{{4}}-\d\d-\d\d(?:T{TIME})?|{MONTH} \d\d?|\d\d? {MONTH}|{WEEKDAY})\b",
    "time": rf"\b{TIME}\b",
    # Minutes have at most two digits, so that 500m of CPU is not a duration.
    "duration": r"(?<![\w.-])(?:\d+(?:\.\d+)?(?:ms|[dhs])|\d\d?m)+\b",
    # A Workload's hash, or the random letters that Kubernetes adds to the name of a pod or ReplicaSet.
    "suffix": r"(?<=\w-)(?:[0-9a-f]{5}|[bcdfghjklmnpqrstvwxz2456789]{5,10})\b",
}
TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in VARYING.items()) + "|.")


def line_matches(expected: str, actual: str) -> bool:
    """
    >>> line_matches("waiting  2s, starts by 16:40", " waiting 1m5s,   starts by 09:05")
    True
    >>> line_matches("job-a-3f9c1 a-x7k2p 2026-01-02T03:04:05Z", "job-a-00be7 a-bzzq4 2027-11-12T13:14:15Z")
    True
    >>> line_matches("needs … on one node…", "needs 8 GPUs on one node")
    True
    >>> different = [("8 GPUs", "4 GPUs"), ("8 GPUs", "8 GPUs free"), ("cpu 500m", "cpu 250m"), ("in 2s", "in 16:40")]
    >>> different += [("h100-0", "h100-1"), ("job-first", "job-third"), ("a.c", "abc")]
    >>> [pair for pair in different if line_matches(*pair)]
    []
    """

    def pattern(token: re.Match[str]) -> str:
        if token.lastgroup:
            return VARYING[token.lastgroup]
        return ".*" if token[0] == "…" else re.escape(token[0])

    return re.fullmatch(TOKEN.sub(pattern, " ".join(expected.split())), " ".join(actual.split())) is not None


def first_missing_line(expected: str, actual: str) -> str | None:
    r"""The expected lines must appear in order. Other lines may come between them.

    >>> first_missing_line("a\n\nc", "a\nb\nc")
    >>> first_missing_line("c\na", "a\nb\nc")
    'a'
    >>> first_missing_line("a\na", "a")
    'a'
    """
    remaining = iter(actual.splitlines())
    for line in expected.splitlines():
        if line.strip() and not any(line_matches(line, candidate) for candidate in remaining):
            return line
    return None
