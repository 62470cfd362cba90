"""Request limits for the hosts that publish reference files."""

from dataclasses import replace
from urllib.parse import urlsplit

from varweigh.network.limits import Limits

_DEFAULT_LIMITS = Limits(rate=50, connections=8, timeout=60, retries=5, latency=0.15)
_OBJECT_STORE_LIMITS = replace(_DEFAULT_LIMITS, rate=1000, connections=32, latency=0.1)
_LIMITS_BY_DOMAIN = {
    "storage.googleapis.com": _OBJECT_STORE_LIMITS,
    "amazonaws.com": _OBJECT_STORE_LIMITS,
    "localhost": _OBJECT_STORE_LIMITS,
    "127.0.0.1": _OBJECT_STORE_LIMITS,
    # The eQTL Catalogue advises one request every few seconds, or EBI's firewall blocks the client.
    "ebi.ac.uk": replace(_DEFAULT_LIMITS, rate=0.5, connections=1, timeout=120, backoff=2),
    # UCSC's download servers block a client for hours after a burst.
    "ucsc.edu": replace(_DEFAULT_LIMITS, rate=1, connections=1, timeout=120, backoff=2),
    # The limit that NCBI sets for its E-utilities without a key.
    "nih.gov": replace(_DEFAULT_LIMITS, rate=3, connections=3),
}


def get_host_limits(url: str) -> Limits:
    """Return the limits for the host of `url`. A subdomain has the limits of its domain."""
    host = f".{urlsplit(url).hostname}"
    matches = (limits for name, limits in _LIMITS_BY_DOMAIN.items() if host.endswith(f".{name}"))
    return next(matches, _DEFAULT_LIMITS)
