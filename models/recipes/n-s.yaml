# The spatial baseline, on a clip's middle frame.
extends: n-st
frames: 1
layers:
  - {filters: 4, time: 1, space: 1}
  - {filters: 32, time: 1, stride: 2}
  - {filters: 32, time: 1}
  - {filters: 64, time: 1, stride: 2}
  - {filters: 64, time: 1}
  - {filters: 128, time: 1, stride: 2}
  - {filters: 128, time: 1}
  - {filters: 256, time: 1, stride: 2}
