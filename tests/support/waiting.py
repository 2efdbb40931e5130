import time


def wait_for(condition, limit_s=60, explain=lambda: ""):
    """Return the first true value of `condition()`. The limit only guards against a hang."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.02)
    return value
