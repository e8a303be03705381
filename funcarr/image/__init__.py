"""Resizing and shifting images, or arrays with any number of axes."""

from funcarr.image.scaling import ResizeMethod, resize, scale_and_translate

__all__ = ["ResizeMethod", "resize", "scale_and_translate"]
