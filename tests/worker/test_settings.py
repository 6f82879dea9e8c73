from pathlib import Path

import pytest
from ruamel.yaml import YAML

from worker.errors import CradError
from worker.settings import Settings, load_settings

EXAMPLE = Path(__file__).parents[2] / "config" / "crad.yaml"


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "crad.yaml").write_text(text)
        return load_settings(tmp_path / "crad.yaml")

    return from_text


def test_the_example_shows_every_setting_at_its_default():
    def keys(settings):
        return {name: set(section) if isinstance(section, dict) else None for name, section in settings.items()}

    assert load_settings(EXAMPLE).model_dump() == Settings().model_dump()
    assert keys(YAML(typ="safe").load(EXAMPLE)) == keys(Settings().model_dump())


def test_a_variable_overrides_one_key_of_the_file(load, monkeypatch):
    monkeypatch.setenv("CRAD_KAFKA__API_VERSION", "2.3")
    monkeypatch.setenv("CRAD_KAFKA__GROUP_ID", "from-variable")
    kafka = load("kafka:\n  group_id: from-file\n  bootstrap_servers: [a:1, b:2]\ntopics:\n").kafka
    assert (kafka.group_id, kafka.bootstrap_servers, kafka.api_version) == ("from-variable", "a:1,b:2", "2.3")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kafka:\n  group: x", "kafka.group: no such setting"),
        ("kafak: {}", "kafak: no such setting"),
        ("alerts: {rate: 5}", "alerts.rate: Input should be less than 1"),
        ("alerts: {rate: 0.01, per_day: 50}", "alerts: give rate or per_day, not both"),
        ("topics: {alerts: transactions}", "a name of its own"),
        ("device: cpu\ndevice: cuda", "line 2"),
        ("redis: {url: 'redis://me:1#hunter2@host'}", "cannot be part of the url"),
        ("redis: {ssl_cafile: ca.pem}", "rediss://"),
        ("kafka: {ssl_password: hunter2}", "need ssl_certfile"),
        ("kafka: {security_protocol: plaintext, ssl_cafile: ca.pem}", "need security_protocol SSL"),
        ("kafka: {sasl_extensions: {logicalCluster: lkc-1}}", "such as logicalCluster=lkc-1,"),
        ("kafka: {sasl_extensions: logicalCluster=lkc-1}", "need sasl_mechanism OAUTHBEARER"),
        ("- a list", "name: value"),
        ("redis:\n  uri: redis://:hunter2@host", "redis.uri"),
        ("redis:\n  url: redis://:hunter2@host\n  url: redis://:hunter2@host", "duplicate key"),
    ],
)
def test_a_mistake_is_named_without_its_value(load, text, words):
    with pytest.raises(CradError, match=words) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_a_variable_overrides_the_other_form_of_its_setting(load, monkeypatch, tmp_path):
    (tmp_path / "url").write_text("redis://from-variable\n")
    monkeypatch.setenv("CRAD_REDIS__URL_FILE", str(tmp_path / "url"))
    monkeypatch.setenv("CRAD_ALERTS__PER_DAY", "50")
    monkeypatch.setenv("CRAD_BEHAVIOUR__HASH_KEY", "k" * 16)
    settings = load("redis: {url: 'redis://a', prefix: p}\nalerts: {rate: 0.1}\nbehaviour: {hash_key_file: absent}")
    assert (settings.redis.url.get_secret_value(), settings.redis.prefix) == ("redis://from-variable", "p")
    assert (settings.alerts.per_day, settings.behaviour.hash_key.get_secret_value()) == (50, "k" * 16)

    monkeypatch.setenv("CRAD_ALERTS__RATE", "0.2")
    with pytest.raises(CradError, match="not both"):
        load("")
    monkeypatch.delenv("CRAD_ALERTS__PER_DAY")
    assert load("alerts: {per_day: 5}").alerts.per_day is None


@pytest.mark.parametrize("typed", ["0123", "1_000", "0x1F", "1e3", "+1.50", "2025-01-31"])
def test_text_that_looks_like_a_number_stays_as_typed(load, typed):
    settings = load(f"redis: {{password: {typed}}}\nkafka: {{api_version: 2.10, max_message_bytes: 20_000}}")
    assert settings.redis.password.get_secret_value() == typed
    assert (settings.kafka.api_version, settings.kafka.max_message_bytes) == ("2.10", 20_000)


@pytest.mark.parametrize("typed", ["a,b.c", "a, b.c", '["a", "b.c"]'])
def test_a_variable_gives_a_list_with_commas_or_as_json(load, monkeypatch, typed):
    monkeypatch.setenv("CRAD_ALERTS__INCLUDE", typed)
    assert load("").alerts.include == ("a", "b.c")


@pytest.mark.parametrize("name", ["CRAD_ALERTS__INCLUDE", "CRAD_SCHEMA_REGISTRY__OPTIONS", "CRAD_REDIS"])
def test_a_variable_that_cannot_be_read_is_named_without_its_value(load, monkeypatch, name):
    monkeypatch.setenv(name, "[hunter2]")
    with pytest.raises(CradError, match=f"{name} is wrong: it must be") as error:
        load("")
    assert "hunter2" not in str(error.value)
