"""Types the commands of docs/tutorial.md, and checks what the page shows and says."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from worker.demo.process import environment
from worker.demo.servers import child, free_port

ROOT = Path(__file__).parents[1]
VERSION = r"\b[0-9a-f]{12}\b"


def steps():
    """Each block of commands in the numbered sections, with the output that the page shows after it."""
    page = (ROOT / "docs/tutorial.md").read_text().partition("\n## 1. ")[2]
    found = re.findall(r"```sh\n([^`]*)```\s*```text\n(.*?)```", page, re.DOTALL)
    assert len(found) == page.count("```sh")
    return found


def not_printed(shown, printed):
    """The page's lines that were not printed. Versions, figures and spacing may differ, and `...` is any text."""

    def outline(line):
        return " ".join(re.sub(rf"{VERSION}|\d+([.,]\d+)*", "0", line).split())

    def pattern(line):
        return ".*".join(map(re.escape, outline(line).split("...")))

    lines = list(map(outline, printed.splitlines()))
    return [line for line in shown.splitlines() if not any(re.fullmatch(pattern(line), each) for each in lines)]


class Terminal(NamedTuple):
    process: subprocess.Popen
    screen: Path

    def text(self):
        return self.screen.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self.process.poll() is None, self.text()
            assert time.monotonic() < deadline, self.text()
            time.sleep(0.2)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)


class Reader:
    """Takes the page's steps in order. `about` only keeps the test and the page in step."""

    def __init__(self, folder, variables, stack):
        self.steps, self._folder, self._stack = deque(steps()), folder, stack
        self._options = {"cwd": folder, "env": environment(variables), "stderr": subprocess.STDOUT}

    def _next(self, about):
        typed, shown = self.steps.popleft()
        assert about in typed
        return ["bash", "-ec", typed], shown

    def types(self, about, until=""):
        """Types it again until it prints those words."""
        command, shown = self._next(about)
        for _ in range(30):
            result = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._options)
            print(result.stdout)
            assert result.returncode == 0
            if until in result.stdout:
                assert not_printed(shown, result.stdout) == []
                return result.stdout
        pytest.fail(f"it never printed {until!r}")

    def leaves_running(self, about):
        command, shown = self._next(about)
        with (screen := self._folder / f"{about}.out").open("w") as out:
            process = self._stack.enter_context(child(command, stdout=out, start_new_session=True, **self._options))
        terminal = Terminal(process, screen)
        terminal.wait_until(lambda: not not_printed(shown, terminal.text()))
        return terminal


@pytest.fixture
def reader(real, tmp_path):
    """With the default topics, since the page names them. No other test uses those on the shared broker."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (folder := tmp_path / "tutorial").mkdir()
    variables = {name: value for name, value in real.variables.items() if "TOPICS" not in name} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CRAD_METRICS__PORT": str(free_port()),
        "CRAD_LOG_FORMAT": "text",  # As in a terminal.
    }
    with ExitStack() as stack:
        yield Reader(folder, variables, stack)


def numbers(pattern, text):
    return [float(each) for each in re.search(pattern, text).groups()]


@pytest.mark.timeout(600)
def test_a_reader_gets_what_the_tutorial_promises(reader, real, tmp_path):
    reader.types("sample_payments.py")
    recent = pl.read_csv(tmp_path / "tutorial/recent.csv")
    frauds = recent["label"].count()
    reader.types("crad init")
    (first,) = set(re.findall(VERSION, reader.types("crad fit")))
    (caught,) = numbers(r"(\d+) of \d+ fraud caught", reader.types("crad evaluate"))
    assert 0.4 < caught / frauds < 0.85
    assert all((tmp_path / "tutorial" / name).exists() for name in ("crad.key", "report.html"))

    reader.types("crad replay")
    reader.types("crad doctor")
    worker, subscriber = reader.leaves_running("crad run"), reader.leaves_running("subscriber.py")
    worker.wait_until(lambda: real.client.committed(real.name, "transactions") == len(recent))
    alerted = [alert["event_id"] for alert in real.client.json("crad.alerts")]
    assert 0.005 / 1.5 < len(alerted) / len(recent) < 0.005 * 1.5
    subscriber.wait_until(lambda: [line.split()[1] for line in subscriber.text().splitlines()] == alerted)

    assert re.search(r"pay-\d+", reader.steps[0][0])[0] in alerted
    reader.types("crad label pay-")
    reader.types("crad label recent.csv")
    reader.types("crad labels", until=f"{frauds} fraud, 0 legit, 0 low_risk.\n0 verdicts are being looked up, and 0 ")

    verdict = reader.types("crad refit")
    (challenger_catches,) = numbers(r"fraud that was missed .* ([\d.]+)%", verdict)
    assert challenger_catches > 50
    (second,) = set(re.findall(VERSION, verdict)) - {first}
    worker.wait_until(lambda: f"scoring with model {second}" in worker.text())

    assert f"Model {first} is serving again" in reader.types("crad models rollback")
    worker.wait_until(lambda: re.findall(r"scoring with model (\w+)", worker.text()) == [first, second, first])
    assert worker.press_ctrl_c() == 0
    assert not reader.steps
