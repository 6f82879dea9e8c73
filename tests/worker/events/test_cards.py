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


@pytest.mark.parametrize(
    "separator", [*"._/,|+\t\n\u00a0\u202f\u2009\u3000\u2011\u2013\u00b7", "  ", " - ", ". ", " \u2013 ", "\r\n"]
)
@pytest.mark.parametrize(
    ("card", "masked"),
    [
        ("4111 1111 1111 1111", "**** **** **** 1111"),
        ("2223 0031 2200 3222", "**** **** **** 3222"),
        ("3782 822463 10005", "**** ****** *0005"),
        ("3056 930902 5904", "**** ****** 5904"),
        ("6205 5000 0000 0000 004", "**** **** **** ***0 004"),
    ],
)
def test_so_they_are_with_any_separator(card, masked, separator):
    for place in ("{}", "card no.{}, exp 12/28"):
        assert mask_value(place.format(card.replace(" ", separator))) == place.format(masked.replace(" ", separator))


@pytest.mark.parametrize(
    "form",
    [
        "4111.11111111111{}",
        "411111.111111 411{}",
        "4111.1111 1111.111{}",
        "4111.1111,1111.111{}",
        "4111.1111-1111.111{}",
        "41,111,111,111,111.1{}",
        "203.213.113.24{}:44321",
        "2600:1700:5450:123{}",
        "2026.03.14.09.30.0{}",
        "2026/0314/0930/123{}",
        "2024.1105.1430.100{}",
        "10.0.26100.22621.300{}",
    ],
)
def test_decimals_addresses_dates_and_versions_are_kept_whatever_their_check_digit(form):
    values = [form.format(digit) for digit in range(10)]
    assert mask_value(values) == values


def test_tokens_that_key_a_topic_are_kept():
    digests = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(5000)]
    tokens = digests + [str(uuid.UUID(digest[:32])) for digest in digests]
    assert [mask_value(token) for token in tokens] == tokens
