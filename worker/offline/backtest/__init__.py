"""Lives through a labelled history as a worker would, with no servers."""
