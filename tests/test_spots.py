import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

from fewscan.methods.probe import fit_linear
from fewscan.networks.spots import FEATURES_A_CHANNEL, spot_features


def features_of(images):
    return spot_features(torch.tensor(np.array(images)).float()[:, None, None, None]).numpy()


def finest_strengths(image):
    """The mean strength of the dark spots, and of the bright ones."""
    return np.exp(features_of([image])[0, :2])


@pytest.mark.parametrize("curvatures", [(3, 1), (-2, -5), (4, -1), (3, 0)])
@pytest.mark.parametrize("angle", [0, 0.6])
def test_a_spot_is_as_strong_as_its_lesser_curvature(curvatures, angle):
    y, x = np.indices((200, 200)) - 99.5
    along, across = np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x
    surface = 0.01 * (curvatures[0] * along**2 + curvatures[1] * across**2) / 2
    expected = 0.01 * np.clip([min(curvatures), -max(curvatures)], 0, None)
    assert finest_strengths(surface) == pytest.approx(expected, rel=0.05, abs=5e-4)


def test_blank_scans_have_finite_features_and_gradients():
    exams = torch.zeros(2, 2, 3, 1, 32, 32, requires_grad=True)
    features = spot_features(exams)
    assert features.shape == (2, 2 * 3 * FEATURES_A_CHANNEL)
    assert features.isfinite().all()
    assert torch.autograd.grad(features.sum(), exams)[0].isfinite().all()


@pytest.mark.parametrize("brightness", [1, -1, 0])
def test_the_probe_heeds_spots_only_where_they_tell_the_class(brightness):
    rng, truth = np.random.default_rng(0), np.arange(260) % 2
    images = gaussian_filter(rng.normal(0, 1, (260, 64, 64)), (0, 8, 8))
    specks = np.zeros_like(images)
    specks[range(260), *rng.integers(8, 56, (2, 260))] = brightness * truth
    images += gaussian_filter(specks, (0, 1, 1)) + rng.normal(0, 0.03, images.shape)
    features = np.hstack([rng.normal(size=(260, 93)), features_of(images)])
    taught = features[:60], (30, 60, 3, FEATURES_A_CHANNEL), np.eye(2)[truth[:60]], range(60)
    weight, _ = fit_linear(*taught, graded=False, balance=0, keeps_size=False)
    area = roc_auc_score(truth[60:], features[60:] @ (weight[1] - weight[0]))
    assert area > 0.95 if brightness else not weight[:, 93:].any()
