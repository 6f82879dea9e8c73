"""Verdicts from analysts and chargebacks, joined to the events that they name."""
