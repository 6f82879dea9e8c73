import json
import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from worker.errors import CradError
from worker.telemetry import health, logs

CARD = "4539 5787 6362 1486"
PROGRAM = """
import logging, sys, threading, warnings
from worker.telemetry.logs import start_service_log

class Brittle:
    def __del__(self):
        raise KeyError("in a finaliser")

start_service_log("debug", sys.argv[1])
logging.getLogger("worker.part").debug("two\\nlines of %s", '"caf\\xe9"')
logging.getLogger("kafka.conn").debug("a password")
logging.getLogger("library").info("chatter")
warnings.warn("odd value " + sys.argv[2])
thread = threading.Thread(target=lambda: 1 / 0, name="helper")
thread.start()
thread.join()
Brittle()
float(sys.argv[2])
"""


def run(form, stderr=subprocess.PIPE, value=CARD):
    return subprocess.run([sys.executable, "-c", PROGRAM, form, value], stderr=stderr, text=True)


def test_outside_a_terminal_all_that_python_would_print_is_one_json_line_each_with_cards_masked():
    result = run("auto")
    ours, warning, thread, finaliser, crash = map(json.loads, result.stderr.splitlines())
    assert (ours["level"], ours["logger"], ours["message"]) == ("debug", "worker.part", 'two\nlines of "café"')
    assert "odd value **** **** **** 1486" in warning["message"]
    assert "helper" in thread["message"]
    assert "ZeroDivisionError" in thread["exception"]
    assert "in a finaliser" in finaliser["exception"]
    assert crash["exception"].endswith("'**** **** **** 1486'")
    assert (result.returncode, crash["level"]) == (1, "critical")


def test_text_has_its_cards_masked_too():
    text = run("text").stderr
    assert (" DEBUG two\nlines" in text, text.count("**** 1486"), CARD in text) == (True, 2, False)


@pytest.mark.parametrize(("form", "start"), [("auto", b"20"), ("json", b'{"time"')])
def test_a_terminal_gets_text_unless_json_is_asked_for(form, start):
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal) as stderr:
        run(form, stderr, value="1")
        assert shown.read(100).startswith(start)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    for module in (health, logs):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_only_unreadiness_that_lasts_is_a_warning(clock, caplog):
    caplog.set_level(logging.INFO)
    watched = health.Health()
    story = {50: "joining", 51: None, 100: "no Kafka", 120: "no Kafka", 131: "no Kafka", 132: "joining", 133: None}
    for clock.now, problem in story.items():
        watched.report(problem)
    assert [each.levelname for each in caplog.records] == ["INFO", "INFO", "INFO", "WARNING", "WARNING", "INFO"]


def test_a_problem_that_comes_and_goes_is_logged_once_a_minute(clock, caplog):
    problems = logs.ProblemLog(logging.getLogger("worker"))
    for clock.now in range(150):
        with problems.caught("it cannot work"):
            if clock.now % 2:
                raise CradError("Redis is away")
    assert caplog.messages == ["it cannot work: Redis is away"] * 3
