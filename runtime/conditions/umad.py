"""The `umad` condition."""

from functools import cached_property

from protocols.conditions import UmadSettings
from runtime.conditions.model import ModelCondition, Pipeline
from runtime.models.umad.aligned_frames import TEMPORAL_RADIUS
from runtime.models.umad.damage_classifier import DamageClassifier
from runtime.models.umad.net import UmadNet
from runtime.models.umad.restorer import Restorer
from runtime.models.umad.suppressor import MAX_WINDOW_RADIUS, Suppressor
from runtime.models.weights_io import get_weights_path, load_weights
from runtime.video.frame import Frame


class Umad(ModelCondition):
    """Video restoration, followed by motion suppression unless `settings.suppression` is 0."""

    model = "umad"
    settings: UmadSettings
    settings_type = UmadSettings
    revision = 7
    look_ahead = TEMPORAL_RADIUS + 1 + MAX_WINDOW_RADIUS + 2  # on CUDA, two streams each run one frame ahead
    # In 24 frames the scan's state decays to 1 part in 15,000, and the flicker history is replaced completely.
    history = 24 + MAX_WINDOW_RADIUS

    @cached_property
    def _net(self) -> UmadNet:
        return load_weights(UmadNet, self.weights)

    @cached_property
    def _classifier(self) -> DamageClassifier:
        return load_weights(DamageClassifier, get_weights_path("damage"))

    def create_pipeline(self, sample_frame: Frame) -> Pipeline:
        """Return the restorer, chained to the suppressor if it is enabled, for frames like `sample_frame`."""
        restorer = Restorer(self._net, self._classifier, sample_frame, self.settings.steps, self.settings.seed)
        if self.settings.suppression == 0:
            return lambda frames: (restored.frame for restored in restorer.restore(frames))
        suppressor = Suppressor(sample_frame, self.settings.suppression, float(self.source_rate))
        return lambda frames: suppressor.suppress(restorer.restore(frames))
