"""Training a challenger on live traffic and feedback, and judging it."""
