"""Where arrays live."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    """A processor with its memory."""

    platform: str
    id: int

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"{self.platform}:{self.id}"


CPU = Device("cpu", 0)
DLPACK_CUDA = 2
