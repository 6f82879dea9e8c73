import pytest

from crad_models.reasons import Reason
from worker.outputs.reasons import reason_text


@pytest.mark.parametrize(
    ("reason", "text"),
    [
        (Reason("C1", 1, 120.0, 1.0, (1, 65)), "C1 is 120; usually 1 (1 to 65)"),
        (Reason("C1", 1, 12.0, 1.0, (1, 65), lift=3.24), "C1 is 12; fraud is at least 3.2x as likely at such values"),
        (Reason("C1", 1, 12.0, 1.0, (1, 65)), "C1 is 12; that counts only together with other fields"),
        (Reason("mail", 1, "x.org", None, None, share=0.0), "mail is x.org, which is rare"),
        (
            Reason("mail", 1, None, "gmail.com", None, lift=12.4, share=0.16),
            "mail is missing, as in 16% of events; fraud is at least 12x as likely at such values",
        ),
    ],
)
def test_a_reason_says_what_is_usual_only_of_a_value_that_is_not(reason, text):
    assert reason_text(reason, None) == text
