# The default recipe, with its motion taken from each of the four inputs.
rows:
  - {name: intensity, recipe: stpnet, set: [inputs=intensity]}
  - {name: raw, recipe: stpnet, set: [inputs=raw]}
  - {name: stokes, recipe: stpnet, set: [inputs=stokes]}
  - {name: pol, recipe: stpnet, set: [inputs=pol]}
