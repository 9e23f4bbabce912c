"""The examples in the docs: a real Trainer, with two loader workers, on an export of Cora."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.running import command, public_data

PAGE = (Path(__file__).parents[3] / "docs" / "export.md").read_text()
TRAINING, OWN_RECORDS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
def test_lightning_learns_cora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cora").symlink_to(public_data() / "chunked" / "cora")
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        assert (done := command(*shlex.split(line)[1:])).returncode == 0, done.stderr
    assert "140 in train, 500 in valid, 1,000 in test" in done.stdout
    exec(TRAINING, names := {"__name__": __name__})
    assert names["trainer"].test_dataloaders.num_workers == 2
    assert names["result"]["accuracy"] > 0.72


def test_the_example_of_other_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(OWN_RECORDS, names := {"__name__": __name__})
    assert names["inputs"] == {"text": ["fine", "dull"]}
