from fractions import Fraction

import pytest
import torch
from safetensors.torch import load_file, save_file

from protocols.common.errors import SealegsError
from runtime.conditions.registry import create_condition
from runtime.models.umad.damage_classifier import DamageClassifier
from runtime.models.umad.net import UmadNet
from runtime.models.vfi360.net import Vfi360Net
from runtime.models.weights_io import get_weights_path, load_weights, read_training_metadata, save_weights


@pytest.mark.parametrize(
    ("model", "net_type"), [("360vfi", Vfi360Net), ("umad", UmadNet), ("damage", DamageClassifier)]
)
def test_saved_weights_have_the_keys_and_values_of_the_bundled_file(model, net_type, tmp_path):
    bundled_path = get_weights_path(model)
    save_weights(tmp_path / "copy", load_weights(net_type, bundled_path), read_training_metadata(bundled_path))
    torch.testing.assert_close(load_file(tmp_path / "copy"), load_file(bundled_path), rtol=0, atol=0)


def test_umad_weights_with_their_own_damage_classifier_still_load(tmp_path):
    stored = load_file(get_weights_path("umad"))
    save_file(stored | {"judge.weigh.bias": torch.zeros(1)}, tmp_path / "own", {"recipe": '{"without": []}'})
    assert torch.equal(load_weights(UmadNet, tmp_path / "own").head.bias, stored["head.bias"].float())


def test_invalid_weights_raise_an_error_that_names_the_cause(tmp_path):
    (tmp_path / "text").write_text("hello")
    diverged = Vfi360Net()
    diverged.matcher.inverse_temperature.data.fill_(torch.nan)
    save_weights(tmp_path / "diverged", diverged, {"without": []})
    for path, cause in {
        tmp_path / "missing": "is missing",
        tmp_path / "text": "not a weights file",
        tmp_path / "diverged": "not numbers",
        get_weights_path("umad"): "another network",
    }.items():
        with pytest.raises(SealegsError, match=cause):
            create_condition("360vfi", {"weights": path}, Fraction(30))
