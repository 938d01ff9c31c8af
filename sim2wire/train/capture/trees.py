"""Helpers for trees of tensors. A tree is a tensor, or a tuple or named tuple of trees."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torch import Tensor

Tree = TypeVar("Tree")


def leaves(tree: Any) -> list[Tensor]:
    """Return the tensors of a tree, depth first."""
    found: list[Tensor] = []
    for part in tree if isinstance(tree, tuple) else [tree]:
        found += leaves(part) if isinstance(part, tuple) else [part]
    return found


def rebuild(template: Tree, tensors: Iterator[Tensor]) -> Tree:
    """Return a tree with the structure of `template`, whose leaves are taken from `tensors`."""
    tree: Tree = mapped(lambda _: next(tensors), template)
    return tree


def mapped(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Return a tree with the same structure, and with `function` applied to each tensor."""
    if isinstance(tree, Tensor):
        return function(tree)
    parts = [mapped(function, part) for part in tree]
    return tree._make(parts) if hasattr(tree, "_make") else tuple(parts)
