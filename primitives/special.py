"""To be declared."""

__all__: list[str] = []
