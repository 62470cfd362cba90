from support.web_fixtures import ensembl

__all__ = ["ensembl"]
