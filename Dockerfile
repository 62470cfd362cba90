FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /tmp/varweigh/
COPY src /tmp/varweigh/src
RUN pip install --no-cache-dir "/tmp/varweigh[dask]" \
    && rm -r /tmp/varweigh \
    && useradd --uid 10001 --no-create-home --home-dir /data varweigh \
    && install -d -m 700 -o varweigh -g varweigh /data

# The cache and the stored results both go to the volume.
ENV XDG_CACHE_HOME=/data/cache XDG_DATA_HOME=/data/share
USER varweigh
WORKDIR /data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])", "http://127.0.0.1:8000/api/health"]

# A container is reached through its own address, so a token is needed. Without VARWEIGH_TOKEN,
# the log has a link with a new one.
CMD ["varweigh", "serve", "--host", "0.0.0.0", "--port", "8000"]
