# The STP-Net paper's Table 3: ablations. The sixth row is the full network.
rows:
  - {name: "strides in place of pooling", recipe: stpnet-strided}
  - {name: "a 1x1x1 layer first", recipe: stpnet-pointwise}
  - {name: "no attention", recipe: stpnet-paper, set: [attention=false]}
  - {name: "dropout", recipe: stpnet-paper, set: [balance=none, kernel_l2=0]}
  - {name: "dropout, class weights", recipe: stpnet-paper, set: [kernel_l2=0]}
  - {name: "dropout, class weights, kernel regularizer", recipe: stpnet-paper}
  - {name: "612x512", recipe: stpnet-paper, set: [size=612x512]}
  - {name: "52 frames at 6.5 fps", recipe: stpnet-paper, set: [frames=52, fps=6.5]}
