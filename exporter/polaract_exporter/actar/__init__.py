"""Converting the pretrained parts of ActAR, and training the rest."""
