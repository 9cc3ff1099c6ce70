# The demo on a cluster. Paths are the container's.
host: 0.0.0.0
token_file: /secrets/token
allowed_hosts: [polaract, host.docker.internal]
models: models
data: data
cluster: {address: "ray-head:6379"}
events:
  clips: {keep: true, max_mb: 1000}
cameras:
  demo:
    source: {type: simulated, seed: 4}
    model: demo
