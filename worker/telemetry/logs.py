import logging


def start_logging(level: str) -> None:
    """Only crad's own logger follows `level`. At DEBUG, kafka-python would log event values and passwords."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("worker").setLevel(level.upper())
    # While a broker is away the library logs several errors a second; crad reports that itself.
    logging.getLogger("kafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
