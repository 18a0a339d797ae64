"""transformers' own LlamaRMSNorm."""

import torch
from transformers.models.llama.modeling_llama import LlamaRMSNorm

torch.set_default_dtype(torch.bfloat16)
Model = LlamaRMSNorm
BATCH, TOKENS, WIDTH = 4, 4096, 4096


def get_init_inputs() -> list[object]:
    return [WIDTH, 1e-5]


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH, dtype=torch.bfloat16)]
