# A frozen ImageNet ResNet on each frame's first three angles. Only the dense layers learn.
# The paper doesn't give the depth.
inputs: raw
sampling: centre
backbone: resnet50
attention: false
dense: [1024, 1024]
optimizer: sgd
learning_rate: 0.0001
epochs: 500
batch: 2
