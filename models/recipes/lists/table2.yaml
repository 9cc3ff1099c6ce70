# The STP-Net paper's Table 2: three networks, with and without polarization and masks.
rows:
  - {name: "STP-Net, pol", recipe: stpnet-paper, set: [inputs=pol]}
  - {name: "STP-Net, intensity", recipe: stpnet-paper, set: [inputs=intensity]}
  - {name: "N_st, pol", recipe: n-st, set: [inputs=pol, sampling=centre, frames=35, epochs=500]}
  - {name: "N_st, intensity", recipe: n-st, set: [inputs=intensity, sampling=centre, frames=35, epochs=500]}
  - {name: "ResNet, raw", recipe: resnet, set: [inputs=raw]}
  - {name: "ResNet, intensity", recipe: resnet, set: [inputs=intensity]}
  - {name: "masked STP-Net, pol", recipe: stpnet-paper, set: [inputs=pol, mask=supplied]}
  - {name: "masked STP-Net, intensity", recipe: stpnet-paper, set: [inputs=intensity, mask=supplied]}
  - {name: "masked N_st, pol", recipe: n-st, set: [inputs=pol, sampling=centre, frames=35, epochs=500, mask=supplied]}
  - {name: "masked N_st, intensity", recipe: n-st, set: [inputs=intensity, sampling=centre, frames=35, epochs=500, mask=supplied]}
  - {name: "masked ResNet, raw", recipe: resnet, set: [inputs=raw, mask=supplied]}
  - {name: "masked ResNet, intensity", recipe: resnet, set: [inputs=intensity, mask=supplied]}
