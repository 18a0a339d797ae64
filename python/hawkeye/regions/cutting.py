"""Which nodes make a region.

A region grows from an anchor: the products of one input, an attention, or a reduction along rows.
It takes the light nodes before the anchor that nothing else uses, and those after it up to the
place where the least has to be written to memory. In training it goes on through the product that
an activation feeds, since that product's backward pass can then apply the activation's derivative.
In decoding it takes the write of its result to a cache.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.fx import Graph, Node

from .caches import CacheWrite, cache_write
from .kinds import Kind, argument, kind_of, name_of, tensors_of, value_of
from .layout import byte_count, elements, is_dense

_BEFORE_ANCHOR = (Kind.VIEW, Kind.POINTWISE, Kind.JOIN, Kind.REDUCTION)
_AFTER_ANCHOR = (Kind.VIEW, Kind.POINTWISE, Kind.JOIN)
_MOST_PRODUCTS = 3
_MOST_LIGHT_NODES = 64


@dataclass(eq=False)
class Region:
    nodes: list[Node]  # Neighbours in the graph, in its order.
    steps: list[Node]  # Those, after the views that lead to them from dense tensors.
    inputs: list[Node]
    outputs: list[Node]
    autocast: torch.dtype | None
    kinds: list[Kind]  # Of `nodes`.
    writes: list[CacheWrite]

    @property
    def device(self) -> torch.device:
        return tensors_of(self.nodes[-1])[0].device

    @property
    def updated(self) -> list[int]:
        """The places of the caches among the inputs."""
        return sorted(self.inputs.index(write.cache) for write in self.writes)


def _autocast_of_each(nodes: list[Node]) -> dict[Node, torch.dtype | None]:
    def now(device: str) -> torch.dtype | None:
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

    states, found = [{device: now(device) for device in ("cpu", "cuda")}], {}
    for node in nodes:
        if node.target is torch.amp._enter_autocast:
            device = argument(node, 0, "device_type")
            dtype = argument(node, 1, "dtype") or states[-1].get(device)
            on = argument(node, 2, "enabled", True)
            states.append(
                states[-1] | {device: (dtype or torch.get_autocast_dtype(device)) if on else None}
            )
        elif node.target is torch.amp._exit_autocast:
            states.pop()
        elif tensors := tensors_of(node):
            found[node] = states[-1].get(tensors[0].device.type)
    return found


def _leaving(nodes: Iterable[Node]) -> list[Node]:
    inside = dict.fromkeys(nodes)
    return [node for node in inside if any(user not in inside for user in node.users)]


class _Cutter:
    """`_order` is always one in which the graph may run, and each region is contiguous in it."""

    def __init__(self, graph: Graph, follows_autograd: bool) -> None:
        self._follows_autograd = follows_autograd
        self._order: list[Node] = list(graph.nodes)
        self._place = {node: place for place, node in enumerate(self._order)}
        self._kind = {node: kind_of(node) for node in self._order}
        barriers = itertools.accumulate(self._kind[node] is Kind.BARRIER for node in self._order)
        self._stretch = dict(zip(self._order, barriers, strict=True))
        self._autocast = _autocast_of_each(self._order)
        self._owner: dict[Node, list[Node]] = {}

    def _sorted(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._place.__getitem__)

    def _is_free(self, node: Node, anchor: Node, kinds: Iterable[Kind]) -> bool:
        is_near = self._stretch[node] == self._stretch[anchor]
        return is_near and self._kind[node] in kinds and node not in self._owner

    def _keeps_convex(self, node: Node, members: set[Node]) -> bool:
        """Whether no path leads from the members to `node` through a node outside them."""
        first = min(self._place[member] for member in members)
        seen, waiting = set(), [each for each in node.all_input_nodes if each not in members]
        while waiting:
            other = waiting.pop()
            if other in members:
                return False
            if other not in seen and self._place[other] > first:
                seen.add(other)
                waiting += other.all_input_nodes + self._owner.get(other, [])
        return True

    def _products_with(self, first: Node) -> list[Node]:
        """The products that follow `first` with no other between, and have its input."""

        def source(product: Node) -> object:
            return product.args[1 if name_of(product) == "addmm" else 0]

        group = [first]
        for node in itertools.islice(self._order, self._place[first] + 1, None):
            if self._stretch[node] != self._stretch[first] or len(group) == _MOST_PRODUCTS:
                break
            if self._kind[node] in (Kind.PRODUCT, Kind.ATTENTION):
                alike = node.target is first.target and source(node) is source(first)
                if not alike or node in self._owner or not self._keeps_convex(node, set(group)):
                    break
                group.append(node)
        return group

    def _written_attention(self, scores: Node) -> list[Node]:
        """From the product of queries and keys to that of a softmax and the values."""
        chain = [scores]
        while len(chain[-1].users) == 1:
            (node,) = chain[-1].users
            kinds = (*_AFTER_ANCHOR, Kind.REDUCTION, Kind.PRODUCT)
            if not self._is_free(node, scores, kinds):
                break
            chain.append(node)
            if self._kind[node] is Kind.PRODUCT:
                return chain if any(name_of(each) == "softmax" for each in chain) else []
        return []

    def _add_prologue(self, anchor: Node, members: set[Node]) -> None:
        waiting = [each for member in members for each in member.all_input_nodes]
        while waiting and len(members) < _MOST_LIGHT_NODES:
            node = waiting.pop()
            is_private = node not in members and members.issuperset(node.users)
            if is_private and self._is_free(node, anchor, _BEFORE_ANCHOR):
                members.add(node)
                waiting += node.all_input_nodes

    def _followers(
        self, anchors: list[Node], members: set[Node], kinds: Iterable[Kind]
    ) -> list[Node]:
        largest = max(elements(t) for node in members for t in tensors_of(node))
        grown, found = set(members), list[Node]()
        waiting = {user for anchor in anchors for user in anchor.users} - grown
        while waiting and len(found) < _MOST_LIGHT_NODES:
            waiting.remove(node := min(waiting, key=self._place.__getitem__))
            fits = all(elements(tensor) <= largest for tensor in tensors_of(node))
            if fits and self._is_free(node, anchors[0], kinds) and self._keeps_convex(node, grown):
                grown.add(node)
                found.append(node)
                waiting |= node.users.keys() - grown
        return found

    def _without_last_views(self, nodes: list[Node]) -> list[Node]:
        kept = dict.fromkeys(nodes)
        for node in reversed(nodes):
            if self._kind[node] is Kind.VIEW and not kept.keys() & node.users.keys():
                del kept[node]
        return list(kept)

    def _add_epilogue(self, anchors: list[Node], members: set[Node], kinds: Iterable[Kind]) -> None:
        # Each product's followers are cut on their own, unless they meet.
        branches = [[anchor] for anchor in anchors]
        for node in self._followers(anchors, members, kinds):
            met = [each for each in branches if set(each) & set(node.all_input_nodes)]
            branches = [each for each in branches if each not in met]
            branches.append([*itertools.chain(*met), node])
        for branch in branches:
            followers = self._sorted(set(branch) - members)
            cuts = [self._without_last_views(followers[:n]) for n in range(len(followers), -1, -1)]
            members.update(min(cuts, key=lambda cut: self._written([*members, *cut])))

    @staticmethod
    def _written(nodes: list[Node]) -> int:
        return sum(byte_count(tensor) for node in _leaving(nodes) for tensor in tensors_of(node))

    def _gather(self, nodes: list[Node]) -> None:
        """Makes the nodes neighbours. What lay between goes before them if it can, or after."""
        start, end = self._place[nodes[0]], self._place[nodes[-1]] + 1
        before: list[Node] = []
        after: list[Node] = []
        later = set(nodes)
        for node in self._order[start:end]:
            if self._owner.get(node) is nodes:
                continue
            needs = [
                each for part in self._owner.get(node, [node]) for each in part.all_input_nodes
            ]
            if later.intersection(needs):
                later.add(node)
            (after if node in later else before).append(node)
        self._reorder(start, before + nodes + after)

    def _reorder(self, start: int, nodes: list[Node]) -> None:
        self._order[start : start + len(nodes)] = nodes
        self._place.update((node, place) for place, node in enumerate(nodes, start))

    def _trained_after(self, anchors: list[Node], members: set[Node]) -> Node | None:
        """The one product that takes all that the members give, if that is a trained activation."""
        leaving = _leaving(members)
        if not self._follows_autograd or self._kind[anchors[0]] is not Kind.PRODUCT:
            return None
        if len(leaving) != 1 or leaving[0] in anchors or len(leaving[0].users) != 1:
            return None
        (last,), (user,) = leaving, leaving[0].users
        is_activation = any(self._kind[node] is Kind.POINTWISE for node in members)
        is_fed = name_of(user) == "linear" and user.args[0] is last
        if not (is_activation and is_fed and value_of(last).requires_grad):
            return None
        is_free = self._is_free(user, anchors[0], [Kind.PRODUCT])
        return user if is_free and self._keeps_convex(user, members) else None

    def _claim(self, anchors: list[Node], core: list[Node], kinds: Iterable[Kind]) -> list[Node]:
        members = set(core)
        self._add_epilogue(anchors, members, kinds)
        if fed := self._trained_after(anchors, members):
            members.add(fed)
            self._add_epilogue([fed], members, kinds)
        self._add_prologue(anchors[0], members)
        nodes = self._sorted(members)
        self._owner.update(dict.fromkeys(nodes, nodes))
        self._gather(nodes)
        return nodes

    def _take_writes(self, nodes: list[Node]) -> list[CacheWrite]:
        def later(node: Node) -> list[Node]:
            return self._order[self._place[nodes[0]] : self._place[node]]

        writes = []
        for result in _leaving(nodes):
            if not (write := cache_write(result, later, lambda node: node not in self._owner)):
                continue
            write.nodes[-1].replace_all_uses_with(write.cache)
            start, taken = self._place[nodes[-1]] + 1, write.count_privately() + write.nodes
            self._reorder(
                start, taken + [each for each in self._order[start:] if each not in taken]
            )
            self._kind |= {node: kind_of(node) for node in taken}
            nodes += taken
            writes.append(write)
        return writes

    def _bordered(self, nodes: list[Node], writes: list[CacheWrite]) -> Region:
        steps: dict[Node, None] = {}
        inputs: dict[Node, None] = {}

        def reach(node: Node) -> None:
            if node in steps or self._kind[node] is Kind.SIZE:
                return
            if node in nodes or (self._kind[node] is Kind.VIEW and not is_dense(value_of(node))):
                for each in node.all_input_nodes:
                    reach(each)
                steps[node] = None
            else:
                inputs[node] = None

        for node in nodes:
            reach(node)
        autocast, kinds = self._autocast.get(nodes[-1]), [self._kind[node] for node in nodes]
        return Region(nodes, list(steps), list(inputs), _leaving(nodes), autocast, kinds, writes)

    def cut(self) -> list[Region]:
        claimed = []
        for node in list(self._order):
            if node in self._owner or self._kind[node] not in (Kind.PRODUCT, Kind.ATTENTION):
                continue
            if self._kind[node] is Kind.ATTENTION:
                claimed.append(self._claim([node], [node], _AFTER_ANCHOR))
            elif chain := self._written_attention(node):
                claimed.append(self._claim(chain[-1:], chain, _AFTER_ANCHOR))
            else:
                group = self._products_with(node)
                claimed.append(self._claim(group, group, _AFTER_ANCHOR))
        for node in list(self._order):
            if self._kind[node] is Kind.REDUCTION and node not in self._owner:
                claimed.append(self._claim_rows(node))
        claimed.sort(key=lambda nodes: self._place[nodes[0]])
        writes = [self._take_writes(nodes) for nodes in claimed]
        for node, following in itertools.pairwise(self._order):
            if node.next is not following:
                node.append(following)
        regions = map(self._bordered, claimed, writes)
        return [region for region in regions if region.outputs or region.writes]

    def _claim_rows(self, reduction: Node) -> list[Node]:
        """A norm that is written out goes on past its small statistics, as far as it reaches."""
        rows = max(elements(t) for each in reduction.all_input_nodes for t in tensors_of(each))
        core, waiting = [reduction], [reduction]
        while waiting and len(core) < _MOST_LIGHT_NODES:
            node = waiting.pop()
            for user in node.users if elements(tensors_of(node)[0]) < rows else ():
                is_next = self._is_free(user, reduction, (Kind.POINTWISE,)) and user not in core
                if is_next and self._keeps_convex(user, set(core)):
                    core.append(user)
                    waiting.append(user)
        return self._claim(core, core, (*_AFTER_ANCHOR, Kind.REDUCTION))


def cut_regions(graph: Graph, follows_autograd: bool) -> list[Region]:
    """Reorders the graph, so that each region's nodes are neighbours."""
    return _Cutter(graph, follows_autograd).cut()
