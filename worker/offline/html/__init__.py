"""Reports as single HTML pages, which need no network and run no script."""
