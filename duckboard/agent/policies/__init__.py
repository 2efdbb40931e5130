"""How policies change on a running agent: the queue, the changes, the trial and the history."""
