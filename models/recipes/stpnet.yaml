# The default: a light network that reads motion, and streams exactly.
sampling: sliding
inputs: stokes
size: 204x170
shrink_to: 100
flow_scales: [1, 2, 4]
streams: true
layers:
  - {filters: 16, stride: 2}
  - {filters: 32}
  - {filters: 48, stride: 2}
  - {filters: 64}
  - {filters: 96, stride: 2}
  - {filters: 96}
pooling: max
dense: []
dropout: 0.2
optimizer: adamw
learning_rate: 0.003
weight_decay: 0.05
balance: sampling
label_smoothing: 0.1
augment: true
refit: 0.25
