from tests.support.commands import duckboard


def test_the_demo_shows_a_bad_override_a_refused_load_and_a_live_swap(tmp_path):
    done = duckboard("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    _, override, refusal, swap, after, _ = done.stdout.split("\n\n")
    assert "degraded: walk: " in override
    assert "my_stand.onnx  (local, override" in override
    assert "refused: " in refusal
    assert "observation width is 51, expected 61" in refusal
    assert "new_walk.onnx" in swap
    assert after.startswith("healthy")
    assert "enabled, walk" in after
