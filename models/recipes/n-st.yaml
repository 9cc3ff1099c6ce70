# The spatio-temporal baseline, on 32 frames spread evenly over a clip.
inputs: raw
sampling: even
frames: 32
layers:
  - {filters: 4, time: 1, space: 1}
  - {filters: 32, stride: 2}
  - {filters: 32}
  - {filters: 64, stride: 2}
  - {filters: 64}
  - {filters: 128, stride: 2}
  - {filters: 128}
  - {filters: 256, stride: 2}
norm: instance
leak: 0.1
attention: false
dense: []
optimizer: sgd
learning_rate: 0.0001
epochs: 25
batch: 2
