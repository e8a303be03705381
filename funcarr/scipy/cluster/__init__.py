"""Clustering."""

from funcarr.scipy.cluster import vq

__all__ = ["vq"]
