"""Control on the twin: scenarios, scores, ranks and explanations."""

BODIES = 8
"""The varied bodies that scores are taken on, unless a person asks for more or fewer."""
MOST_BODIES = 200
