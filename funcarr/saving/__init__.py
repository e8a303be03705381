"""Pytrees in safetensors files."""

from funcarr.saving.files import load, save

__all__ = ["load", "save"]
