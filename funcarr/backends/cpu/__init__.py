"""The native CPU back end."""

from funcarr.backends.numpy import compile as compile
