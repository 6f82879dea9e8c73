import pickle
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from crad_models import ModelError, dump_model, load_model
from crad_models.archive import FORMAT, pack, unpack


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
    arrays = safetensors.numpy.load(model_file.read_bytes()) | {"format": np.array([FORMAT + 1], np.int32)}
    with pytest.raises(ModelError, match=rf"format {FORMAT + 1}.*upgrade crad"):
        load_model(safetensors.numpy.save(arrays))


@given(st.data())
def test_a_file_with_a_right_checksum_but_wrong_contents_is_refused_or_scores(model_file, data):
    archive = unpack(model_file.read_bytes())
    weights, name = (
        dict(archive.weights),
        data.draw(st.sampled_from(sorted(set(archive.weights) - {"format", "description"}))),
    )
    shapes = array_shapes(min_dims=0, min_side=0) | st.just(weights[name].shape)
    weights[name] = np.full(
        data.draw(shapes), data.draw(st.sampled_from([0, 1, 1e38, np.nan])), data.draw(st.sampled_from(["f4", "f8"]))
    )
    with suppress(ModelError):
        detector = load_model(pack(archive.description, weights)).detector
        assert np.isfinite(detector.score(detector.usual_event).score).all()
