"""TLS and logins, against real Apache Kafka and redis-server; and where card numbers and secrets must not go."""

import base64
import json
import shutil
import struct
import subprocess
import time
from pathlib import Path
from unittest.mock import ANY

import polars as pl
import pytest
from kafka.net.sasl.oauth import SaslMechanismOAuth

from scripts.kafka_broker import NoBrokerError, apache_kafka
from tests.certificates import KEY_PASSWORD, write_certificates
from tests.conftest import lacking
from tests.deployment import Deployment, as_records
from worker.demo.servers import child, free_port, wait_for_port
from worker.settings import load_settings

PASSWORD, REDIS_PASSWORD = "kafka-secret-1", "redis-secret-2"
PORTS = {name: free_port() for name in ("TLS", "MUTUAL", "LOGIN")}
TRUST = {"SSL_CAFILE": "ca.pem"}
LOGIN = TRUST | {"SASL_MECHANISM": "PLAIN", "SASL_USERNAME": "crad", "SASL_PASSWORD": PASSWORD}
CLIENT = TRUST | {"SSL_CERTFILE": "client.pem", "SSL_KEYFILE": "locked.key", "SSL_PASSWORD": KEY_PASSWORD}
OAUTH = TRUST | {"SASL_MECHANISM": "OAUTHBEARER", "SASL_TOKEN_HOOK": "token_hook:unsigned"}

pytestmark = pytest.mark.xdist_group("security")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    write_certificates(folder := tmp_path_factory.mktemp("certificates"))
    claims = {"alg": "none"}, {"sub": "crad", "exp": int(time.time()) + 86_400}
    token = "".join(base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in claims)
    (folder / "token_hook.py").write_text(f"def unsigned():\n    return {token!r}\n")
    return folder


@pytest.fixture(scope="module")
def guarded_kafka(certificates):
    module, login = "org.apache.kafka.common.security", "listener.name.login"
    overrides = {
        "listeners": ",".join(["{usual}", *(f"{name}://127.0.0.1:{port}" for name, port in PORTS.items())]),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,LOGIN:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": f"{certificates}/server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": f"{certificates}/ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        f"{login}.plain.sasl.jaas.config": f'{module}.plain.PlainLoginModule required user_crad="{PASSWORD}";',
        f"{login}.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
        f"{login}.oauthbearer.sasl.jaas.config": (
            f'{module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    try:
        with apache_kafka(0, overrides, ["--add-scram", f"SCRAM-SHA-512=[name=crad,password={PASSWORD}]"]) as broker:
            yield broker
    except NoBrokerError as error:
        lacking(str(error))


@pytest.fixture(scope="module")
def guarded_redis(certificates):
    if not shutil.which("redis-server"):
        lacking("redis-server is not on PATH")
    port = free_port()
    options = (
        f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file server.pem --tls-key-file server.pem "
        f"--tls-ca-cert-file ca.pem --user default off --user crad on >{REDIS_PASSWORD} ~test-* +@all -@dangerous"
    )
    with child(["redis-server", *options.split()], cwd=certificates, stdout=subprocess.DEVNULL) as process:
        assert wait_for_port(process, port, seconds=10)
        yield f"rediss://127.0.0.1:{port}/0"


@pytest.fixture
def guarded(guarded_kafka, guarded_redis, certificates, monkeypatch):
    """Gives a function that points crad at one of the broker's guarded ports, with these Kafka settings."""
    deployment = Deployment(guarded_kafka.settings, guarded_redis, monkeypatch)
    deployment.create_input(1)
    monkeypatch.syspath_prepend(certificates)

    def through(port, host="127.0.0.1", redis=(), **kafka):
        store = {"SSL_CAFILE": "ca.pem", "SSL_CERTFILE": "client.pem", "SSL_KEYFILE": "client.key"}
        store |= {"USERNAME": "crad", "PASSWORD": REDIS_PASSWORD, **dict(redis)}
        given = {
            f"KAFKA__{name}": value for name, value in {"BOOTSTRAP_SERVERS": f"{host}:{PORTS[port]}", **kafka}.items()
        }
        for name, value in (given | {f"REDIS__{name}": value for name, value in store.items()}).items():
            deployment.variables[f"CRAD_{name}"] = (
                str(certificates / value) if value.endswith((".pem", ".key")) else value
            )
            monkeypatch.setenv(f"CRAD_{name}", deployment.variables[f"CRAD_{name}"])
        return deployment

    return through


@pytest.mark.parametrize(
    ("port", "settings"),
    [
        ("TLS", TRUST | {"SSL_CRLFILE": "revokes-client.pem"}),
        ("MUTUAL", CLIENT),
        ("LOGIN", LOGIN),
        ("LOGIN", LOGIN | {"SASL_MECHANISM": "scram-sha-512"}),
        ("LOGIN", OAUTH),
    ],
)
def test_each_way_in_works(guarded, crad, port, settings):
    deployment = guarded(port, **settings)
    assert crad("label", "a", "fraud").error == ""
    assert deployment.client.json(deployment.topics.feedback) == [
        {"event_id": "a", "label": "fraud", "crad_batch": ANY}
    ]


def test_oauth_sends_its_extensions(guarded, crad, monkeypatch):
    sent, auth_bytes = [], SaslMechanismOAuth.auth_bytes
    monkeypatch.setattr(SaslMechanismOAuth, "auth_bytes", lambda self: sent.append(auth_bytes(self)) or sent[-1])
    guarded("LOGIN", **OAUTH, SASL_EXTENSIONS="logicalCluster=lkc-1, identityPoolId=pool-A")
    assert crad("label", "a", "fraud").status == 0
    assert {each.split(b"\1", 2)[2] for each in sent} == {b"logicalCluster=lkc-1\1identityPoolId=pool-A\1\1"}


@pytest.mark.parametrize(
    ("port", "settings", "words"),
    [
        ("TLS", {"SECURITY_PROTOCOL": "ssl"}, "is not trusted"),
        ("TLS", TRUST | {"host": "localhost"}, "Hostname mismatch"),
        ("TLS", TRUST | {"SSL_CRLFILE": "revokes-server.pem"}, "revoked"),
        ("TLS", {}, "may not speak PLAINTEXT"),
        ("MUTUAL", TRUST, "kafka.ssl_certfile"),
        ("MUTUAL", CLIENT | {"SSL_PASSWORD": "wrong-secret"}, "kafka.ssl_password"),
        ("LOGIN", LOGIN | {"SASL_PASSWORD": "wrong-secret"}, "refused the login"),
        ("LOGIN", LOGIN | {"SASL_MECHANISM": "SCRAM-SHA-512", "SASL_PASSWORD": "wrong-secret"}, "refused the login"),
        ("LOGIN", LOGIN | {"SASL_MECHANISM": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256"),
        ("LOGIN", LOGIN | {"SASL_MECHANISM": ""}, "needs sasl_mechanism"),
    ],
)
def test_each_mistake_gives_one_clear_line(guarded, crad, port, settings, words):
    guarded(port, **settings)
    status, _, error = crad("label", "a", "fraud")
    assert words in error
    assert (status, "\n" in error, "secret" in error) == (1, False, False)


@pytest.mark.parametrize(
    ("settings", "words"), [({"PASSWORD": "wrong-secret"}, "refused the login"), ({"SSL_CAFILE": ""}, "is not trusted")]
)
def test_so_does_each_mistake_with_redis(guarded, crad, settings, words):
    guarded("TLS", redis=settings)
    status, _, error = crad("models", "list")
    assert words in error
    assert (status, "\n" in error, "secret" in error) == (1, False, False)


def test_a_worker_runs_on_secrets_from_files_and_shows_them_nowhere(guarded, crad, tmp_path, model_file, payments):
    (tmp_path / "kafka").write_text(f"{PASSWORD}\n")
    (tmp_path / "redis").write_text(f"{REDIS_PASSWORD}\r\n")
    from_file = LOGIN | {"SASL_PASSWORD": "", "SASL_PASSWORD_FILE": str(tmp_path / "kafka")}
    deployment = guarded("LOGIN", redis={"PASSWORD": "", "PASSWORD_FILE": str(tmp_path / "redis")}, **from_file)
    assert crad("models", "publish", model_file).status == 0
    deployment.send(as_records(payments))
    with deployment.worker(CRAD_LOG_LEVEL="debug", CRAD_DELIVERY="exactly_once") as worker:
        worker.wait_until(lambda: deployment.committed() == len(payments))
        assert crad("label", payments["event_id"][0], "legit").status == 0
        worker.wait_until(lambda: "1 legit" in crad("labels").out)
        shown = worker.log() + worker.get("/metrics")[1] + repr(load_settings()) + load_settings().model_dump_json()
    assert "Authenticated as crad" in shown
    assert "-secret-" not in shown
    assert "km_from_home" not in worker_lines(shown)


def worker_lines(shown):
    """Event values would come with their field's name. Metrics and settings name fields too, but start with no date."""
    return "".join(line for line in shown.splitlines() if line[:2] == "20")


def test_a_planted_card_number_turns_up_nowhere(real, crad, history, payments):
    """As text and as a number, in fields that the schema names and others, in the key, and in feedback."""
    card = 4539_5787_6362_1486

    def planted(frame):
        row = pl.int_range(pl.len())
        return frame.with_columns(
            merchant=pl.when(row % 7 == 0).then(pl.lit(f"ref {card}")).otherwise("merchant"),
            card_age_days=pl.when(row % 11 == 0).then(card).otherwise("card_age_days"),
            issuer=pl.when(row % 5 == 0).then(card).otherwise(row % 3),
        )

    planted(history[:4000]).write_parquet("history.parquet")
    Path("crad.yaml").write_text("events: {numbers: [card_age_days], categories: [merchant, issuer]}")
    real.create_input(1)
    fitted = crad("fit", "history.parquet", "--out", "model.crad", "--publish")
    Path("crad.yaml").unlink()
    events = planted(payments[:6000]).with_columns(pan=card, note=pl.lit(str(card)))
    records = [(b"%d" % card if row % 2 else key, value) for row, (key, value) in enumerate(as_records(events))]
    real.send(records)
    with real.worker(CRAD_LOG_LEVEL="debug") as worker:
        worker.wait_until(lambda: real.committed() == len(records))
        verdicts = [{"event_id": each, "label": "fraud"} for each in events["event_id"][:77]]
        verdicts.append({"event_id": "not logged", "label": "fraud", "event": json.loads(records[0][1])})
        real.client.send(real.topics.feedback, ((None, json.dumps(each).encode()) for each in verdicts))
        assert crad("refit").status == 0
        places = {"log": worker.log(), "metrics": worker.get("/metrics")[1], "fit": fitted.out}

    client = real.redis()
    places["model file"] = Path("model.crad").read_bytes()
    places["Redis"] = repr(
        [client.hgetall(key) for key in client.keys(f"{real.name}:*") if client.type(key) == b"hash"]
    )
    topics = real.topics
    for topic in (topics.alerts, topics.scored, topics.labels, topics.sample, topics.index, topics.models):
        found = real.client.read(topic)
        places[topic] = b" ".join(part or b"" for each in found for part in (each.key(), each.value()))
    forms = str(card).encode(), *(card.to_bytes(8, order) for order in ("big", "little"))
    forms += tuple(struct.pack(order, card) for order in (">d", "<d"))
    as_bytes = {name: held.encode() if isinstance(held, str) else held for name, held in places.items()}
    assert all(as_bytes.values())
    assert [name for name, held in as_bytes.items() if any(form in held for form in forms)] == []
    assert b"ref ************1486" in as_bytes[topics.labels]
    keys = {each.key() for each in real.client.read(topics.alerts)}
    assert b"************1486" in keys < {b"************1486", *(key for key, _ in records)}
    assert len(keys) > 1
