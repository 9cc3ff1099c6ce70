# The STP-Net paper's Table 1: inputs to the baselines.
rows:
  - {name: "N_s, one raw frame", recipe: n-s}
  - {name: "N_st, intensity", recipe: n-st, set: [inputs=intensity]}
  - {name: "N_st, raw", recipe: n-st, set: [inputs=raw]}
  - {name: "N_st, stokes", recipe: n-st, set: [inputs=stokes]}
  - {name: "N_st, pol", recipe: n-st, set: [inputs=pol]}
  - {name: "stacked raw, pol", recipe: n-st, set: [inputs=raw+pol]}
  - {name: "stacked raw, stokes", recipe: n-st, set: [inputs=raw+stokes]}
  - {name: "stacked raw, pol, stokes", recipe: n-st, set: [inputs=raw+pol+stokes]}
  - {name: "parallel raw, pol", recipe: n-st, set: [inputs=raw|pol]}
  - {name: "parallel raw, stokes", recipe: n-st, set: [inputs=raw|stokes]}
  - {name: "parallel raw, stokes, pol", recipe: n-st, set: [inputs=raw|stokes|pol]}
