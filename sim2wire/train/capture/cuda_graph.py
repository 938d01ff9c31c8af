"""Capture on a GPU: record a function's kernels once, and then launch them all together."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from sim2wire.train.capture.operators import Unsupported

_WARM_UPS = 2


def capture_cuda_graph(
    function: Callable[[], list[Tensor]],
) -> tuple[Callable[[], None], list[Tensor]]:
    """Return a function that replays `function`, and the buffers that receive its results."""
    # Libraries allocate their workspaces at first use, which must not happen while recording.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):
                function()
            _check_never_synchronises(function)
    finally:
        torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Clone them, because a result may be one of the inputs.
        outputs = [each.clone() for each in function()]
    return graph.replay, outputs


def _check_never_synchronises(function: Callable[[], list[Tensor]]) -> None:
    """Raise Unsupported if `function` waits for the GPU.

    A wait can't be recorded, and a failed recording leaves torch's CUDA state broken.
    """
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        function()
    except RuntimeError as error:
        raise Unsupported("it waits for the GPU") from error
    finally:
        torch.cuda.set_sync_debug_mode(before)
