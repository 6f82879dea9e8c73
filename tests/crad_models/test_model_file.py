import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from crad_models import ModelError, dump_model, load_model


def test_a_model_is_the_same_after_a_round_trip(model, model_file):
    assert dump_model(model.detector) == model_file.read_bytes()


@given(st.data())
def test_a_changed_or_cut_file_is_refused(model_file, data):
    damaged = bytearray(model_file.read_bytes())
    place = data.draw(st.integers(0, len(damaged) - 1))
    if data.draw(st.booleans()):
        damaged[place] ^= 0x10
    else:
        del damaged[place:]
    with pytest.raises(ModelError):
        load_model(bytes(damaged))


@pytest.mark.parametrize("data", [b"", pickle.dumps({}), safetensors.numpy.save({"weight": np.ones(2)})])
def test_other_files_are_refused(data):
    with pytest.raises(ModelError, match="not a crad model file"):
        load_model(data)


def test_a_newer_format_asks_for_an_upgrade(model_file):
    arrays = safetensors.numpy.load(model_file.read_bytes()) | {"format": np.array([2], np.int32)}
    with pytest.raises(ModelError, match=r"format 2.*upgrade crad"):
        load_model(safetensors.numpy.save(arrays))
