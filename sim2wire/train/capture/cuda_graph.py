"""Capture on a GPU: record a function's kernels once, and launch them together from then on."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UPS = 3


def capture_cuda_graph(
    function: Callable[[], list[Tensor]],
) -> tuple[Callable[[], None], list[Tensor]]:
    # Libraries allocate their workspaces at first use, which must not happen while recording.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UPS):
            function()
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [each.clone() for each in function()]  # One may be an input, passed through.
    return graph.replay, outputs
