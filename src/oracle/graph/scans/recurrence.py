"""What a `scan` node means."""

from collections.abc import Mapping

import torch


def recurrence(given: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """The unscaled outputs and the last state. `given` is by role, as in docs/graph.md."""
    query, key = (given.get(f"{role}_feature", given[role]) for role in ("query", "key"))
    wide = torch.promote_types(query.dtype, torch.float32)
    query, key, value = (x.to(wide) for x in (query, key, given["value"]))
    batch, steps, heads, size = value.shape
    state = given.get("state", value.new_zeros(batch, heads, size, size))
    outputs = []
    for step in range(steps):
        written = value[:, step, :, None]
        if "log_decay" in given:
            state = state * given["log_decay"][:, step, :, :, None].exp()
        if "strength" in given:
            written = given["strength"][:, step, :, None] * (
                written - key[:, step, :, None] @ state
            )
        state = state + key[:, step, :, :, None] * written
        outputs.append(query[:, step, :, None] @ state)
    return torch.cat(outputs, 2).transpose(1, 2), state
