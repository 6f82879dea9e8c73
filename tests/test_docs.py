import re
from pathlib import Path

from prometheus_client import generate_latest

from worker.telemetry.metrics import Metrics

DOCS = Path(__file__).parents[1] / "docs"


def test_the_library_example_finds_its_unlabelled_fraud():
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / "detector.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["scores"].alert[4:8].all()
    assert len(names["reasons"]) == names["scores"].alert.sum()


def test_the_table_of_metrics_is_complete():
    served = set(re.findall(r"# TYPE (crad_\w+)", generate_latest(Metrics().registry).decode()))
    listed = set(re.findall(r"^\| `(crad_\w+)`", (DOCS / "messages.md").read_text(), re.MULTILINE))
    assert listed == {name for name in served if not name.endswith("_created")}
