import hashlib
import uuid

import pytest

from worker.events.cards import mask_value


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ("4111111111111111", "************1111"),
        ("paid with 5500-0000-0000-0004 today", "paid with ****-****-****-0004 today"),
        ("3782 822463 10005", "**** ****** *0005"),
        ("2024 4111 1111 1111 1111 123", "2024 **** **** **** 1111 123"),
        ("card4222222222222", "card*********2222"),
        ("4111111111111111D251220100000123", "************1111D251220100000123"),
        ("4111111111111111-550e8400-e29b-41d4-a716-44665544", "************1111-550e8400-e29b-41d4-a716-44665544"),
        ("1.4111111111111111.x", "1.************1111.x"),
        ("shop7.4111111111111111", "shop7.************1111"),
        (4111111111111111, "************1111"),
        (4111111111111111.0, "************1111"),
        (6.011111111111111e18, "*" * 19),
        ({"a": ["4111111111111111"]}, {"a": ["************1111"]}),
    ],
)
def test_card_numbers_are_masked(given, masked):
    assert mask_value(given) == masked


@pytest.mark.parametrize(
    "value", ["4111111111111112", "0.4111111111111111", 1700000000004, 1.7e18, 12.5, True, None, "2024-01-02 10:11:12"]
)
def test_other_values_are_kept(value):
    assert mask_value(value) == value


def test_tokens_that_key_a_topic_are_kept():
    digests = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(5000)]
    tokens = digests + [str(uuid.UUID(digest[:32])) for digest in digests]
    assert [mask_value(token) for token in tokens] == tokens
