"""transformers' own LlamaMLP."""

import torch
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaMLP

torch.set_default_dtype(torch.bfloat16)
Model = LlamaMLP
BATCH, TOKENS, WIDTH, HIDDEN = 2, 2048, 2048, 8192


def get_init_inputs() -> list[object]:
    return [LlamaConfig(hidden_size=WIDTH, intermediate_size=HIDDEN)]


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH, dtype=torch.bfloat16)]
