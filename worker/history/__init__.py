"""What is kept beside the feature log so that nothing has to read all of it: an index, and a sample."""
