"""Puts a `scan` node in the place of what it was found to compute."""

import torch

from .. import build
from ..node import ELEMENTWISE, Node, attribute_to, cone, ordered, rewrite, substitute
from ..rules.algebra import simplify_elementwise, uncast
from ..rules.masks import sunk
from ..rules.views import simplify_view, under_views
from .candidates import SWAP
from .search import Match


def _simplified(roots: list[Node], frozen: list[Node]) -> list[Node]:
    return rewrite(roots, lambda x: simplify_view(x) or simplify_elementwise(x), frozen)


def _rounded(x: Node) -> Node:
    inner, same_view = under_views(x)
    return _simplified([same_view(build.cast(uncast(inner), torch.bfloat16))], [])[0]


def _with_feature(role: str, x: Node) -> dict[str, Node]:
    """An elementwise function of one BF16 tensor is left to the scan."""
    feature = sunk(x)
    edge = [each for each in cone(feature, ELEMENTWISE)[1] if each.op != "constant"]
    if len(edge) == 1 and edge[0].dtype == torch.bfloat16 and edge[0] != uncast(feature):
        return {role: edge[0], f"{role}_feature": feature}
    return {role: _rounded(x)}


def _is_bfloat16(x: Node) -> bool:
    return uncast(under_views(x)[0]).dtype == torch.bfloat16


def with_scan(roots: list[Node], match: Match, has_wide_limits: bool) -> list[Node]:
    """Where the values have their heads first, those count as the batch."""
    batch, steps, heads, size = match.sizes.shape
    heads_first = match.operands["value"].heads_first

    def arranged(view: Node) -> Node:
        if heads_first:
            view = build.reshape(
                build.permute(view, SWAP), (batch * heads, steps, 1, view.shape[3])
            )
        return _simplified([view], [])[0]

    views = {role: arranged(each.view) for role, each in match.operands.items()}
    keys, values = views["key"], views["value"]
    query, key = (_with_feature(role, views.pop(role)) for role in ("query", "key"))
    inputs: dict[str, Node | None] = {
        "query": None,
        "key": None,
        "value": _rounded(views.pop("value")),
    }
    inputs |= query | key | views
    shape = query["query"].shape
    state_shape = (shape[0], shape[2], size, size)
    inputs["state"] = match.first_state and build.reshape(
        build.cast(match.first_state, torch.float32), state_shape
    )
    is_exact = (
        not has_wide_limits
        and match.last_state in ordered([root for root in roots if root.dtype == torch.float32])
        and ("key_feature" in key or _is_bfloat16(keys))
        and _is_bfloat16(values)
    )
    scan = build.with_roles("scan", shape, inputs, scale=match.scale, exact_state=is_exact)
    attribute_to(scan, match.result.node.source)

    old = match.result.node
    result = build.cast(scan, old.dtype)
    if heads_first:
        result = build.permute(build.reshape(result, (batch, heads, steps, size)), SWAP)
    if match.result.heads_first:
        result = build.permute(result, SWAP)
    found = {old: build.reshape(result, old.shape)}
    if last := match.last_state:
        state = Node("scan_state", torch.float32, state_shape, [scan])
        found[last] = build.reshape(build.cast(state, last.dtype), last.shape)
    return _simplified(substitute(roots, found), [scan])
