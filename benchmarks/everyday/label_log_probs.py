"""The log-probability of each label under a language model's head."""

import torch
from torch import nn

BATCH, TOKENS, WIDTH, VOCABULARY = 2, 2048, 2048, 128256


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False, dtype=torch.bfloat16)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        log_probs = self.head(x).float().log_softmax(-1)
        out: torch.Tensor = log_probs.gather(-1, labels[..., None]).squeeze(-1)
        return out


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.randn(BATCH, TOKENS, WIDTH).bfloat16(),
        torch.randint(VOCABULARY, (BATCH, TOKENS)),
    ]
