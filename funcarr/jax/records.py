"""Who has run each of JAX's programs."""

from dataclasses import dataclass

_MOST_RECORDS = 1_000_000


@dataclass
class Record:
    """One distinct program.

    Attributes:
        name: JAX's name for it, which is that of the function.
        fallback: None if funcarr ran it, and otherwise why XLA did.
    """

    name: str
    fallback: str | None = None


_records: list[Record] = []


def noted(name: str) -> Record:
    record = Record(str(name))
    if len(_records) < _MOST_RECORDS:
        _records.append(record)
    return record


def report() -> list[Record]:
    """Each distinct program that has been offered to funcarr, in the order met."""
    return list(_records)
