"""Everyday ops come out wholly in listed nodes, and mean the same at sizes that were not traced."""

import pytest
from traced import assert_means_the_op, graph_of, ops_of, write_op

# Operators of one kind share a trace, as the results of one op.
LISTED = {
    "activations": """(
        F.elu(x, 0.7), F.selu(x), F.celu(x, 1.3), F.leaky_relu(x, 0.2), F.hardtanh(x, -2, 0.5),
        F.relu6(x * 2), F.hardswish(x), F.hardsigmoid(x), F.mish(x), F.softsign(x), F.glu(x),
        F.prelu(image, gain), F.prelu(x, gain[:1]), F.softplus(x), F.softplus(x, 2), F.rrelu(x),
        F.softplus(x, 2, 3), F.logsigmoid(x), F.hardshrink(x), F.softshrink(x), F.tanhshrink(x),
        F.threshold(x, 0.3, -2), F.softmin(x, 1), F.gelu(x), F.silu(x),
        F.dropout(x, 0.5, False))""",
    "arithmetic": """(
        x.clamp(-1, 2), x.clamp(max=y), x.lerp(y, unit), x.addcmul(y, unit, value=3), 2 - x, 2 / x,
        x.addcdiv(y, unit + 1), x.add(y, alpha=2), torch.rsub(x, y, alpha=3), x**2, x**3, 2**y,
        unit**-0.5, unit**1.7, x // 0.7, x % 0.7, x.fmod(-0.7), x.div(0.7, rounding_mode="trunc"),
        (labels - 4).div(3, rounding_mode="trunc"), labels // 3, labels / 2, labels << 2 ^ 5,
        ~labels, x.square(), x.frac(), unit.log2(), unit.log10(), y.tan(), x.sinh(), x.cosh(),
        unit.atanh(), x.logaddexp(y), torch.xlogy(x.relu(), unit), unit.logit(0.1), x.sign(),
        x.log().nan_to_num(2), x.log().isnan(), (1 / x.relu()).isinf(), x.log().isfinite(),
        torch.special.expit(x), torch.max(x, y), x.round(), keep + ~keep, keep * 2.5)""",
    "choices": """(
        x.masked_fill(keep[..., None], -3), torch.where(x > y, x, 0.5), x.tril(), x.triu(-2),
        torch.where(keep, 1, 0), (1 - keep.float()) * -7, x.logical_and(keep[..., None]),
        ~(x.log() > 0), ~((t > s) | keep[:, None]), (x > 0).to(torch.int8) == 0)""",
    "new tensors": """(
        x + torch.arange(D), rows + torch.arange(2, 2 * T + 2, 2)[:, None], torch.eye(T, D) * rows,
        torch.full((T, D), 2.5) * rows, torch.ones_like(x) + x.new_zeros(D), x.new_full((T,), T),
        x[..., :3] * torch.tensor([1.0, -2.0, 0.5]), x * torch.tensor(0.5), x[..., [0, 2, 1]],
        x * torch.linspace(-1, 6, D), x / math.sqrt(T), x / T, x * (2 / T), x * (T - 1))""",
    "reductions": """(
        x.sum(), x.sum((0, 2)), x.mean(1, True), x.var(1), x.var(), x.std(-1, False), keep.sum(1),
        x.var((1, 2), correction=2, keepdim=True), *torch.var_mean(x, 1), x.norm(), x.norm(1, 1),
        x.norm(3, -1), x.norm(inf, 1), torch.linalg.norm(rows), F.normalize(x, dim=1), x.max(),
        F.cosine_similarity(x, y, -1), x.max(1)[0], x.min(-1, True).values, keep.any(1), keep.all(),
        x.logsumexp(1), x.softmax(1), x.log_softmax(-1), *x.aminmax(dim=1), keep.count_nonzero(1),
        F.pairwise_distance(x, y), F.adaptive_avg_pool2d(image, 1), F.avg_pool1d(x, 2),
        F.max_pool2d(image, (1, 5)), F.avg_pool2d(image, (1, 5), (1, 5)))""",
    "norms": """(
        F.layer_norm(x, (T, D)), F.layer_norm(x, (D,), gain, shift), F.rms_norm(x, (D,), gain, 0.1),
        F.group_norm(image, 2, gain, shift), F.instance_norm(image, weight=gain),
        F.batch_norm(image, shift, gain, gain, shift),
        F.batch_norm(image, None, None, training=True))""",
    "layout": """(
        *x.chunk(2, -1), *x.split([2, T - 2], 1), *x.unbind(0), x[:, -1], x[:, 1:, ::3], x.mT,
        torch.stack([x, y], 2), x.roll(2, 1), x.roll((-1, 3), (0, 2)), rows.roll(3), x.flip(1),
        F.pad(x, (1, 2, -1, 3), value=4), x.repeat(2, 1, 2, 1), x.repeat_interleave(2, 1), rows.T,
        x.movedim(0, 2).flatten(1), x.narrow(1, 2, T - 3), torch.cat([x, y], 1)[:, 2:-1],
        x.tile(2), F.pixel_shuffle(image, 2),
        x[None, :, None].permute(3, 2, 0, 4, 1).squeeze(2))""",
    "indexing": """(
        F.embedding(ids, w), w[ids - 5], x.gather(2, labels[:2, :, None]), x[:, :, labels[0]],
        x.take_along_dim(labels[..., None], -1), F.one_hot(labels, D), w.index_select(0, ids[0]),
        rows[torch.arange(T), labels[0]], w[ids, labels], image[labels[0] % B, :, s],
        x[torch.arange(B)[:, None], s, labels], image[:, torch.arange(4), t], pairs[:, s, s])""",
    "losses": """(
        F.cross_entropy(rows, labels[0]), F.cross_entropy(x.mT, labels, gain, ignore_index=2),
        F.cross_entropy(rows, labels[0].masked_fill(keep[0], -100), reduction="none"),
        F.cross_entropy(rows, labels[0], gain, label_smoothing=0.1, ignore_index=3),
        F.cross_entropy(rows, unit[0], label_smoothing=0.2), F.l1_loss(x, y), F.mse_loss(x, y),
        F.nll_loss(rows, labels[0], reduction="sum"), F.huber_loss(x, y, delta=2),
        F.smooth_l1_loss(x, y, beta=0.5), F.kl_div(x, unit, reduction="batchmean"),
        F.binary_cross_entropy(y.sigmoid(), unit), F.soft_margin_loss(x, y.sign()),
        F.binary_cross_entropy_with_logits(x, unit, gain, pos_weight=gain),
        F.triplet_margin_loss(x, y, unit))""",
    "products": """(
        x @ wt, x @ y.mT, x @ gain, gain @ wt, gain @ shift, torch.mm(rows, wt), x.bmm(y.mT),
        torch.addmm(bias, rows, wt, beta=2, alpha=3), torch.baddbmm(pairs[0], x, y.mT),
        wt.T.mv(gain), torch.outer(gain, bias),
        torch.einsum("btd,nd->btn", x, w), torch.einsum("btd,btd->b", x, y),
        torch.einsum("...td,...sd", q, k), torch.einsum("bhtd,bsd->hbst", q, x), F.linear(gain, w),
        torch.einsum("btd,dn,n->tb", x, wt, bias), torch.einsum("td,n->dnt", rows, bias),
        torch.einsum("td,bhsd->tbhs", rows, q), torch.tensordot(x, wt, 1))""",
    "writes to temporaries": """
        out, woven, picked = torch.empty_like(x), torch.empty_like(x), x.clone()
        front = out[..., :3]
        out[..., 3:] = y[..., 3:]
        out.mT[:, :3] = x.mT[:, :3]
        out[:, 2].mul_(2).clamp_(min=0)
        woven[..., 0::2], woven[..., 1::2] = x[..., 4:], y[..., :4]
        picked[y > 0] = 2
        torch.add(picked, y, out=picked)
        picked.unsqueeze_(0)
        out, front + 1, woven, picked""",
}


@pytest.mark.parametrize("kind", LISTED)
def test_an_everyday_operator_is_in_listed_nodes_and_means_the_same(tmp_path, kind):
    body = LISTED[kind]
    file = write_op(tmp_path, " ".join(body.split()) if body.startswith("(") else body)
    graph = graph_of(file, ranges=["T=4..500"])
    assert [node["op"] for node in graph if "." in node["op"]] == []
    assert_means_the_op(graph, file, {"T": 14})


def test_complex_rotation_is_written_on_reals(tmp_path):
    body = """
        turns = torch.polar(torch.ones_like(rows[:, :4]), rows[:, :4])
        torch.view_as_real(torch.view_as_complex(x.reshape(B, T, -1, 2)) * turns[None]).flatten(2)
    """
    graph = graph_of(file := write_op(tmp_path, body), ranges=["T=2..99"])
    assert {node["dtype"] for node in graph} == {"int64", "float32"}
    assert_means_the_op(graph, file, {"T": 14})


def test_a_scaled_fp8_product_is_a_linear_layer_of_casts(tmp_path):
    body = "torch._scaled_mm(rows8, w8.T, gain[0], gain[1], out_dtype=torch.float32)"
    graph = graph_of(file := write_op(tmp_path, body))
    (product,) = [node for node in graph if node["op"] == "linear"]
    assert [graph[i]["op"] for i in product["inputs"]] == ["cast", "cast"]
    assert_means_the_op(graph, file, {}, precision=1e-4)


def test_indexing_by_ranges_is_a_view(tmp_path):
    graph = graph_of(file := write_op(tmp_path, "pairs[:, s, t], rows[s[:4]]"), ranges=["T=5..99"])
    assert ops_of(graph) == ["slice"]
    assert_means_the_op(graph, file, {"T": 14})


def test_any_other_operator_keeps_its_arguments(tmp_path):
    body = "x.cumsum(1), x.max(1)[1], *x.topk(2), F.conv2d(image, w[..., None, None], None, 1, 1)"
    graph = graph_of(file := write_op(tmp_path, body), ranges=["T=2..99"])
    opaque = [node["op"].removeprefix("aten.") for node in graph if "." in node["op"]]
    assert opaque == ["cumsum", "max", "topk", "topk", "convolution"]
    assert_means_the_op(graph, file, {"T": 14})
