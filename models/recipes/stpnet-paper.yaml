# STP-Net as published: padded and pooled in time, so it runs on whole windows.
# Our own choices, where the text gives none: two layers a block, the batch size, the dropout rate
# and the regularizer's weight.
inputs: raw
sampling: centre
layers:
  - {filters: 32}
  - {filters: 32, pool: 2}
  - {filters: 64}
  - {filters: 64, pool: 2}
  - {filters: 128}
  - {filters: 128, pool: 2}
  - {filters: 256}
  - {filters: 256, pool: 2}
attention: true
dense: [1024, 1024]
dropout: 0.2
optimizer: sgd
learning_rate: 0.0001
clip_value: 0.5
kernel_l2: 0.0001
balance: weights
epochs: 500
batch: 2
