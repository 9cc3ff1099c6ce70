# ActAR with a head on the poses' movement beside the grid, and a lighter backbone.
kind: actar
backbone: resnet18
grid_side: 288
movement: true
