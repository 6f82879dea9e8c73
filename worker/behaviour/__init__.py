"""What each card and terminal has been doing. Files and the stream share the modules that work that out."""
