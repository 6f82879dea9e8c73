class CradError(Exception):
    """Something that the user can mend. The message names the cause, the place and the mend."""


class UnavailableError(CradError):
    """A server or topic is not there yet. The service waits for it; a command gives up."""
