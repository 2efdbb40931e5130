"""Control on the twin: scenarios, scores, ranks and explanations."""

BODIES = 8
"""The varied bodies that scores are taken on, unless a person asks for more or fewer."""
FEWEST_BODIES, MOST_BODIES = 2, 200  # one gives no interval
