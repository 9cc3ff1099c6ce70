# The CUDA image, with the GPU. It also goes with compose.cameras.yml.
#   docker compose -f docker-compose.yml -f docker/compose.gpu.yml up --build
services:
  polaract:
    build:
      args: {RUNTIME: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
