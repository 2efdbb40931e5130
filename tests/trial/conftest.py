import pytest

from tests.support.wrong_exports import MISTAKES


@pytest.fixture
def walk(shared):
    return shared / "trained/walk.onnx"


@pytest.fixture
def stand(shared):
    return shared / "trained/stand.onnx"


@pytest.fixture
def wrong(walk, tmp_path):
    """Writes the walk with a mistake, given by its name or as itself."""

    def export(mistake, source=walk):
        made = MISTAKES[mistake][0] if isinstance(mistake, str) else mistake
        return made.export(source, tmp_path / f"wrong{len(list(tmp_path.iterdir()))}.onnx")

    return export
