"""Runs the rules until the graph stops changing."""

from .node import Node, attribute_to, ordered, rewrite, users_of
from .rules import idioms
from .rules.algebra import simplify_elementwise
from .rules.attention import simplify_attention
from .rules.complex_pairs import split_complex
from .rules.views import simplify_view
from .rules.written_attention import written_attention

# These merge several nodes into one, so they need to know who else uses them.
_IDIOMS = (
    idioms.softmax,
    idioms.activation,
    idioms.rms_norm,
    idioms.layer_norm,
    idioms.norm_with_its_surroundings,
    written_attention,
    idioms.linear,
    idioms.unflattened_product,
)


def _simplify(node: Node) -> Node | None:
    return (
        simplify_view(node)
        or simplify_elementwise(node)
        or simplify_attention(node)
        or split_complex(node)
    )


def _with_idioms(roots: list[Node]) -> list[Node]:
    users = users_of(roots)
    done: dict[Node, Node] = {}
    for old in users:
        found = next((new for idiom in _IDIOMS if (new := idiom(old, users))), old)
        if found is not old:
            attribute_to(found, old.source)
            found.name = found.name or old.name
        for node in ordered([found], done):
            done[node] = node.with_inputs([done[x] for x in node.inputs])
        done[old] = done[found]
    return [done[root] for root in roots]


def normalize(roots: list[Node]) -> list[Node]:
    while True:
        simple = rewrite(roots, _simplify)
        roots = _with_idioms(simple)
        if roots == simple:
            return simple
