"""transformers' own BertIntermediate."""

import torch
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertIntermediate

torch.set_default_dtype(torch.bfloat16)
Model = BertIntermediate
BATCH, TOKENS, WIDTH = 32, 512, 768


def get_init_inputs() -> list[object]:
    return [BertConfig(hidden_size=WIDTH, intermediate_size=4 * WIDTH)]


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH, dtype=torch.bfloat16)]
