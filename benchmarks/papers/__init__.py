"""GAD and CR-GAN under their papers' protocols."""
