"""Real Apache Kafka behind a proxy that, like Azure Event Hubs, takes only gzip or no compression."""

import socket
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest
from kafka.errors import UnsupportedForMessageFormatError
from kafka.protocol.producer import ProduceRequest, ProduceResponse

from tests.deployment import as_records
from worker.demo.servers import LOOPBACK

NONE, GZIP, LZ4 = 0, 1, 3
CODEC_AT = 22


def frame(stream):
    size = stream.read(4)
    return size + stream.read(int.from_bytes(size))


def refusal(request):
    topic = ProduceResponse.TopicProduceResponse
    refused = {"error_code": UnsupportedForMessageFormatError.errno, "base_offset": -1}
    response = ProduceResponse(
        responses=[
            topic(
                name=each.name,
                topic_id=each.topic_id,
                partition_responses=[
                    topic.PartitionProduceResponse(index=it.index, **refused) for it in each.partition_data
                ],
            )
            for each in request.topic_data
        ],
        version=request.API_VERSION,
    )
    response.with_header(request.header.correlation_id)
    return response.encode(header=True, framed=True)


class Proxy(StreamRequestHandler):
    def handle(self):
        addresses = self.server.broker, self.server.server_address
        advertised = [host.encode() + port.to_bytes(4) for host, port in addresses]
        with (
            suppress(OSError),
            socket.create_connection(self.server.broker) as broker,
            broker.makefile("rb") as answers,
        ):
            while data := frame(self.rfile):
                if int.from_bytes(data[4:6]) == ProduceRequest.API_KEY:
                    request = ProduceRequest.decode(data, version=int.from_bytes(data[6:8]), header=True, framed=True)
                    codecs = {it.records[CODEC_AT] & 7 for each in request.topic_data for it in each.partition_data}
                    self.server.codecs |= codecs
                    if codecs - {NONE, GZIP}:
                        self.wfile.write(refusal(request))
                        continue
                broker.sendall(data)
                self.wfile.write(frame(answers).replace(*advertised))


@pytest.fixture
def codecs(real, monkeypatch):
    """Points crad at the proxy, and gives the codecs that it has seen."""
    real.create_input(2)
    with ThreadingTCPServer((LOOPBACK, 0), Proxy) as server:
        server.daemon_threads, server.codecs = True, set()
        server.broker = LOOPBACK, int(real.settings.kafka.bootstrap_servers.rpartition(":")[2])
        real.variables["CRAD_KAFKA__BOOTSTRAP_SERVERS"] = address = f"{LOOPBACK}:{server.server_address[1]}"
        monkeypatch.setenv("CRAD_KAFKA__BOOTSTRAP_SERVERS", address)
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.codecs
        server.shutdown()


@pytest.mark.parametrize(("setting", "tried"), [("", {LZ4, NONE}), ("gzip", {GZIP}), ("none", {NONE})])
def test_a_command_sends_each_event_once_and_in_order(crad, real, codecs, monkeypatch, setting, tried):
    monkeypatch.setenv("CRAD_KAFKA__COMPRESSION", setting)
    Path("a.csv").write_text("event_id,card,note\n" + "".join(f"{n},c,{'x' * 300}\n" for n in range(3000)))
    assert crad("replay", "a.csv", "--topic", real.topics.input, "--key", "card").status == 0
    assert [int(each["event_id"]) for each in real.client.json(real.topics.input)] == list(range(3000))
    assert codecs == tried


def test_a_codec_that_was_asked_for_is_not_replaced(crad, real, codecs, monkeypatch):
    monkeypatch.setenv("CRAD_KAFKA__COMPRESSION", "lz4")
    assert "set kafka.compression to gzip or none" in crad("label", "a" * 200, "fraud").error
    assert codecs == {LZ4}


@pytest.mark.parametrize("delivery", ["exactly_once", "at_least_once"])
def test_a_worker_scores_every_event(crad, real, codecs, model_file, payments, delivery):
    crad("models", "publish", model_file)
    real.send(as_records(payments[:3000]))
    with real.worker("--role", "scorer", CRAD_DELIVERY=delivery) as worker:
        worker.wait_until(lambda: real.committed() == 3000)
    assert sorted(real.logged_ids()) == sorted(payments["event_id"][:3000])
    assert LZ4 in codecs
