# STP-Net as published, on frames in which all but the people is black.
extends: stpnet-paper
mask: person
