"""The crad service and command."""
