"""Seeded random ops of each family. Every step keeps values near 1, so that each one tells."""

import random

from hopper_ops import values
from op_text import Op

UNARY = [
    "F.gelu({})",
    "F.gelu({}, approximate='tanh')",
    "F.silu({})",
    "F.leaky_relu({}, 0.2)",
    "F.softplus({})",
    "F.hardswish({})",
    "torch.tanh({} / 2) * 2",
    "{}.clamp(-1.5, 2)",
    "{} * 0.7 + 0.1",
    "({}.float().square() + 1).sqrt().to(dtype)",
]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "torch.maximum({}, {})", "{} / ({}.abs() + 1)"]
ALONG_ROWS = [
    "F.rms_norm({0}, {0}.shape[-1:], eps=1e-3)",
    "F.layer_norm({0}, {0}.shape[-1:], eps=1e-3)",
    "F.layer_norm({0}, {0}.shape[-2:], eps=1e-3)",
    "torch.tanh({0}).softmax(-1) * {0}.shape[-1]",
    "{0}.log_softmax(-1) / 4",
    "{0} - 0.5 * {0}.mean(-1, keepdim=True)",
    "{0} / ({0}.abs().amax(-1, keepdim=True) + 1) * 2",
    "{0} + 0.5 * rotate_half({0})",
    "{0}.transpose(0, 1).contiguous().transpose(0, 1)",
]


class Steps:
    """A chain from `y`, with new inputs that broadcast to `shape`."""

    def __init__(self, chance, shape, dtype, inputs, first):
        self.chance, self.shape, self.dtype, self.inputs = chance, shape, dtype, inputs
        self.lines = [f"dtype = {dtype}", f"y0 = {first}"]

    @property
    def last(self):
        return f"y{len(self.lines) - 2}"

    def operand(self):
        if len(self.lines) > 2 and self.chance.random() < 0.25:
            return f"y{self.chance.randrange(len(self.lines) - 2)}"
        shape = [size if self.chance.random() < 0.6 else 1 for size in self.shape]
        name = f"operand{len(self.inputs)}"
        self.inputs[name] = values(*shape[self.chance.randrange(len(shape)) :], dtype=self.dtype)
        return name

    def add(self, forms):
        form = self.chance.choice(forms)
        operands = [self.last] + ([self.operand()] if form.count("{}") == 2 else [])
        self.lines.append(f"y{len(self.lines) - 1} = {form.format(*operands)}")

    def op(self, *further):
        results = [self.last, *further]
        if self.chance.random() < 0.3:
            results.append(f"y{self.chance.randrange(len(self.lines) - 2)}")
        return Op(self.inputs, "\n".join([*self.lines, f"return {', '.join(results)}"]))


def random_rows(seed):
    chance = random.Random(seed)
    dtype = chance.choice(["torch.float32", "bf16", "f16"])
    shape = [chance.randint(2, 5), chance.randint(3, 9), chance.choice([6, 64, 130, 1000, 4096])]
    steps = Steps(chance, shape, dtype, {"x": values(*shape, dtype=dtype)}, "x")
    for _ in range(chance.randint(3, 6)):
        steps.add(chance.choice([UNARY, BINARY, ALONG_ROWS]))
    further = [f"{steps.last}.logsumexp(-1)"] if chance.random() < 0.3 else []
    return steps.op(*further)


def random_product(seed):
    chance = random.Random(seed)
    dtype = chance.choice(["bf16", "f16"])
    batch, rows = chance.randint(1, 3), chance.choice([1, 17, 128, 300, 1100])
    columns, depth = (8 * chance.randint(1, 130) for _ in range(2))
    leading = [batch] if chance.random() < 0.3 else []
    transposed = chance.random() < 0.5
    sizes = [*leading, *((columns, depth) if transposed else (depth, columns))]
    stored = f"{values(*sizes, dtype=dtype)} * {depth} ** -0.5"
    inputs = {"x": values(batch, rows, depth, dtype=dtype), "w": stored}
    product = "(x @ {}.transpose(-1, -2))" if transposed else "(x @ {})"
    first = product.format("w")
    if chance.random() < 0.3:
        inputs["gate"] = stored
        first += f" * ({chance.choice(UNARY).format(product.format('gate'))})"
    steps = Steps(chance, [batch, rows, columns], dtype, inputs, first)
    for _ in range(chance.randint(1, 3)):
        steps.add(chance.choice([UNARY, BINARY, BINARY]))
    if chance.random() < 0.25:
        results = chance.sample(["logsumexp", "amax"], chance.randint(1, 2))
        lines = ", ".join(f"{steps.last}.{name}(-1)" for name in results)
        return Op(inputs, "\n".join([*steps.lines, f"return {lines}"]))
    return steps.op()


def random_attention(seed):
    chance = random.Random(seed)
    dtype, size = chance.choice(["bf16", "f16"]), chance.choice([64, 80, 96, 128, 256])
    batch, key_heads, group = chance.randint(1, 2), chance.randint(1, 3), chance.choice([1, 2, 4])
    keys = chance.choice([40, 128, 333, 700])
    queries = chance.choice([keys, keys, chance.randint(1, keys)])
    heads, time_first = key_heads * group, chance.random() < 0.5

    def operand(count, length):
        return values(
            batch, *((length, count) if time_first else (count, length)), size, dtype=dtype
        )

    inputs = {
        "q": operand(heads, queries),
        "k": operand(key_heads, keys),
        "v": operand(key_heads, keys),
    }
    lines = ["q, k, v = (x.transpose(1, 2) for x in (q, k, v))"] if time_first else []
    lines += [
        f"query = torch.arange({keys - queries}, {keys}, device=q.device)[:, None]",
        f"key = torch.arange({keys}, device=q.device)",
        f"k, v = k.repeat_interleave({group}, 1), v.repeat_interleave({group}, 1)",
        f"scores = q @ k.transpose(-1, -2) * {size} ** -0.5",
    ]
    changes = [
        ("scores = torch.tanh(scores / 5) * 5", {}),
        ("scores = scores + bias", {"bias": values(heads, queries, keys, dtype=dtype)}),
        (
            "scores = scores - (query - key).abs().to(q.dtype) * slopes",
            {"slopes": f"torch.rand({heads}, 1, 1).to({dtype}) / 64"},
        ),
    ]
    # Each leaves a query its own key, so that no row is empty.
    masks = [
        ("key <= query", {}),
        (f"(query - key).abs() < {chance.randint(1, 300)}", {}),
        ("query // 96 == key // 96", {}),
        (
            "(key < lengths[:, None, None, None]) | (key == query)",
            {"lengths": f"torch.randint({keys}, ({batch},))"},
        ),
        (
            f"ids[:, None, {keys - queries} :, None] == ids[:, None, None, :]",
            {"ids": f"torch.randint(3, ({batch}, {keys})).sort().values"},
        ),
    ]
    for line, more in chance.sample(changes, chance.randint(0, 2)):
        lines.append(line)
        inputs |= more
    for condition, more in chance.sample(masks, chance.randint(0, 2)):
        lines.append(f"scores = scores.masked_fill(~({condition}), float('-inf'))")
        inputs |= more
    lines.append("return (scores.softmax(-1) @ v)" + (".transpose(1, 2)" if time_first else ""))
    return Op(inputs, "\n".join(lines), "attention")


def random_ops(maker, seeds):
    return {f"{maker.__name__}_{seed}": maker(seed) for seed in seeds}
