# The cameras' models on a Ray cluster: a head, and as many workers as you ask for.
#   docker compose -f docker-compose.yml -f docker/compose.cluster.yml up --build --scale ray-worker=2
# It goes with docker-compose.yml alone.
# No port of Ray is published. Its token is made at the first start, and only the nodes see it.
x-ray: &ray
  build:
    context: .
    dockerfile: docker/Dockerfile
    args: {RUNTIME: "cpu,cluster"}
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}
  shm_size: 1gb
  volumes: ["ray:/ray:ro"]
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /ray/token
    RAY_USAGE_STATS_ENABLED: "0"
    NODE: --object-store-memory=800000000 --include-log-monitor=false
  entrypoint: [sh, -c]

x-joining: &joining
  <<: *ray
  depends_on:
    ray-head: {condition: service_healthy}

services:
  secrets:
    command: [/ray/token]
    volumes: ["ray:/ray"]

  ray-head:
    <<: *ray
    command: [exec ray start --block $$NODE --head --port=6379 --num-cpus=0]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('ray-head', 6379), 3)"]

  ray-worker:
    <<: *joining
    command: ["exec ray start --block $$NODE --address=ray-head:6379"]
    healthcheck: {disable: true}

  # The machine with the cameras is a node too, which offers no core.
  polaract:
    <<: *joining
    cap_drop: !override [ALL]
    security_opt: !override ["no-new-privileges:true"]
    volumes: ["ray:/ray:ro", "./docker/polaract.cluster.yaml:/srv/polaract/polaract.yaml:ro"]
    command:
      - >-
        ray start $$NODE --address=ray-head:6379 --num-cpus=0
        && exec polaract serve --config polaract.yaml

volumes: {ray: {}}
