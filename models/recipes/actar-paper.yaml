# ActAR as published: the grid of key poses alone, into Inception-ResNet-v2.
# The backbone is read before its last stage, which keeps little of a drawn pose, and the layer that
# is read is fine-tuned. For all of it, which needs a GPU, set last_layer=null and tuned_layers=null.
kind: actar
frames: 35
fps: 10
backbone: inception_resnet_v2
last_layer: mixed_7a
epochs: 150
tuned_layers: 1
grid_side: 299
square_tiles: true
movement: false
