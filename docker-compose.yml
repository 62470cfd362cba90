# docker compose up                       the web service, at the link that it prints
# docker compose --profile cluster up     also a Dask scheduler and two workers

x-varweigh: &varweigh
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - data:/data

services:
  # Its command and its health check are the Dockerfile's.
  web:
    <<: *varweigh
    environment:
      VARWEIGH_TOKEN: ${VARWEIGH_TOKEN:-}
    ports:
      - "127.0.0.1:${VARWEIGH_PORT:-8000}:8000"
    restart: unless-stopped

  # Whoever reaches a scheduler can run code on its workers, so no port is published. Rank with:
  # docker compose run --rm -T web varweigh rank - --scheduler tcp://scheduler:8786 < variants.vcf
  scheduler:
    <<: *varweigh
    profiles: [cluster]
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    healthcheck:
      test: [CMD, python, -c, "import socket, sys; socket.create_connection(sys.argv[1:]).close()", 127.0.0.1, "8786"]
      interval: 10s

  worker:
    <<: *varweigh
    profiles: [cluster]
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard,
      --preload, varweigh.cli.allocators]
    healthcheck:
      disable: true
    depends_on:
      scheduler:
        condition: service_healthy
    deploy:
      replicas: 2

volumes:
  data:
