"""Weights from a folder must be those of the encoder."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from fewscan import InputError
from fewscan.networks.pretrained import TimmFeatures, find_weights, middle_levels


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit"])
def test_weights_that_timm_would_pass_over_are_refused(name, tmp_path):
    state, file = timm.create_model(name).half().state_dict(), tmp_path / "model.safetensors"
    save_file(state, file)
    assert TimmFeatures(name, 1, middle_levels, file)(torch.rand(2, 1, 32, 32))
    save_file({f"backbone.{key}": value for key, value in state.items()}, file)
    with pytest.raises(InputError, match="its own"):
        TimmFeatures(name, 1, middle_levels, file)


def test_the_address_given_for_weights_has_their_tag(tmp_path):
    with pytest.raises(InputError, match=r"huggingface\.co/timm/resnet18\.\w+,"):
        find_weights("resnet18", tmp_path)
