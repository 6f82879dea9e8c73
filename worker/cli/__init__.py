"""The `crad` command."""
