import time


def wait_for(condition, patience_s=60, explain=lambda: ""):
    """Return the first true value of `condition()`. The patience only guards against a hang."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.02)
    return value
