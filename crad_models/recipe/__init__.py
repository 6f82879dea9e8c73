"""How the served detector is fitted. `training` gives the steps in order."""
