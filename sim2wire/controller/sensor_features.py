"""The interface through which a sensor kind turns its readings into the actor's features."""

from collections.abc import Mapping

from torch import Tensor, nn

from sim2wire.controller.observation import Feature


class SensorFeatures(nn.Module):
    """One part of the observation pipeline. It runs in training, and is exported with the policy.

    So `forward` must use only operators that ONNX has, and must give finite results for any input.
    """

    input_size: int
    """How many columns of its kind's inputs it takes.

    Those inputs are the kind's channels in order, and then the change of each `JointChannel`.
    """
    features: list[Feature]
    """The name and the range of each column that it gives the actor."""
    state: dict[str, float]
    """The name of each column of its memory, and the width of that column's range."""

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """Return the features, as blocks of columns, and the next state.

        Every tensor has a row for each environment. An episode's first state is all zeros.
        """
        raise NotImplementedError


class RawFeatures(SensorFeatures):
    """Gives the actor a kind's inputs as they are. It has no memory."""

    def __init__(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        super().__init__()
        self.input_size = len(ranges)
        self.features = [Feature(name, bounds) for name, bounds in ranges.items()]
        self.state = {}

    def forward(
        self, readings: Tensor, elapsed_s: Tensor, state: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        return [readings], state
