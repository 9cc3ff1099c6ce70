# An ablation: strided convolutions in place of max pooling.
extends: stpnet-paper
layers:
  - {filters: 32}
  - {filters: 32, stride: 2}
  - {filters: 64}
  - {filters: 64, stride: 2}
  - {filters: 128}
  - {filters: 128, stride: 2}
  - {filters: 256}
  - {filters: 256, stride: 2}
