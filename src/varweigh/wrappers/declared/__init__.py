"""The source kind `http`: a web service that the user declares in the configuration."""

from varweigh.wrappers.declared.service import DeclaredService

__all__ = ["DeclaredService"]
