"""A harness that queries a wrapper against a loopback server with prepared responses."""

from varweigh.testing import Loopback, Response, ask, open_source


class MockService:
    """Maps path prefixes to a body, a `Response`, or a function of the call.

    Any other path, such as that of the service's release, gets HTTP 404.
    """

    def __init__(self, source_class, routes, environment=None, **settings):
        self.source_class, self.environment = source_class, environment
        self.routes = routes if isinstance(routes, dict) else {"/": routes}
        self.settings = {"rate": 5000, "backoff": 0, "retries": 1} | settings
        self.calls = []

    def query(self, offer, *keys, **options):
        with Loopback(self._handle_call) as server:
            self.source = open_source(
                self.source_class, self.environment, url=server.url, **self.settings
            )
            return ask(self.source, offer, keys, **options)

    def get_calls(self, path="/"):
        return [call for call in self.calls if call.path.startswith(path)]

    def _handle_call(self, call):
        self.calls.append(call)
        for path, response in self.routes.items():
            if call.path.startswith(path):
                return response(call) if callable(response) else response
        return Response({}, 404)


def make_response_sequence(*responses):
    """Return a handler that serves `responses` in order, and then repeats the last."""
    remaining = list(responses)
    return lambda call: remaining.pop(0) if len(remaining) > 1 else remaining[0]
