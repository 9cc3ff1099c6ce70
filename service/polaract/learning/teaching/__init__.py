"""Teaching a model from a few examples, in seconds and without torch."""

from polaract.learning.teaching.again import DataSet
from polaract.learning.teaching.pretrained import check_network
from polaract.learning.teaching.teacher import Progress, TeachOptions, teach

__all__ = ["DataSet", "Progress", "TeachOptions", "check_network", "teach"]
