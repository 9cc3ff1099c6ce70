# The ActAR paper's Table 1. Each row adds one part, and the last is actar-paper.
rows:
  - name: all people, random frames
    recipe: actar-paper
    set: [actors=all, selection=random, encoding=cartesian, filter=false]
  - name: key actor, random frames
    recipe: actar-paper
    set: [selection=random, encoding=cartesian, filter=false]
  - name: key actor, key poses
    recipe: actar-paper
    set: [encoding=cartesian, filter=false]
  - name: with polar encoding
    recipe: actar-paper
    set: [filter=false]
  - name: with the filter
    recipe: actar-paper
