# ActAR with a lighter backbone, and two heads beside the grid: one on the poses' movement, and one
# on motion descriptors around the key actor. The grid is served only where validation shows a gain.
kind: actar
backbone: resnet18
grid_side: 288
square_tiles: true
movement: true
motion: true
keep: 0.99
# What makes a live prediction cheap.
refresh_every: 20
int8_detector: true
coarse_flow: true
pose_every: 2
