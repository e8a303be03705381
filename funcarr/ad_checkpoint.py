"""Naming values for the policy of a `checkpoint`."""

from funcarr import checkpoint_policies as checkpoint_policies
from funcarr.transforms.checkpoint import checkpoint_name

__all__ = ["checkpoint_name"]
