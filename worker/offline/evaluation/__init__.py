"""How well a model finds the fraud in a labelled file, in figures and as a page."""
