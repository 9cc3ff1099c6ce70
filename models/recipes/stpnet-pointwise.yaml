# An ablation: the baselines' 1x1x1 layer comes first.
extends: stpnet-paper
layers:
  - {filters: 4, time: 1, space: 1}
  - {filters: 32}
  - {filters: 32, pool: 2}
  - {filters: 64}
  - {filters: 64, pool: 2}
  - {filters: 128}
  - {filters: 128, pool: 2}
  - {filters: 256}
  - {filters: 256, pool: 2}
