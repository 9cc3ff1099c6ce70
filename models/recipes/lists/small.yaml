# The STP-Net paper's three networks, layer for layer, as one core can train them in two hours.
# The picture is small, and AdamW stands in for the published SGD, which would take a day even so.
# So short a training leaves nothing for dropout to mend, and is slowed by it.
rows:
  - name: STP-Net
    recipe: stpnet-paper
    set: [size=32x24, optimizer=adamw, learning_rate=0.0002, batch=8, epochs=10, dropout=0, sampling=sliding, fps=4.5]
  - name: N_st
    recipe: n-st
    set: [size=32x24, optimizer=adamw, learning_rate=0.0002, batch=8, epochs=10]
  - name: N_s
    recipe: n-s
    set: [size=32x24, optimizer=adamw, learning_rate=0.0002, batch=8, epochs=10]
