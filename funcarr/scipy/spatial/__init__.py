"""Geometry."""

from funcarr.scipy.spatial import transform

__all__ = ["transform"]
