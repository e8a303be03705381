"""Rotations in three dimensions."""

from funcarr.scipy.spatial.transform.rotations import Rotation, Slerp

__all__ = ["Rotation", "Slerp"]
