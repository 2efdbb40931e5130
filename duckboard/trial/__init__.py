"""Control on the twin: scenarios, scores, explanations and the picture."""
