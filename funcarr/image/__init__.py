"""Resizing and shifting images, or arrays with any number of axes."""

from funcarr.eager.precision import follow_precision
from funcarr.image.scaling import ResizeMethod, resize, scale_and_translate

__all__ = ["ResizeMethod", "resize", "scale_and_translate"]


follow_precision(__name__)
