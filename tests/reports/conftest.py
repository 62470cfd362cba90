from support.web_fixtures import client

__all__ = ["client"]
