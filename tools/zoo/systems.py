"""Small models in the manner of well-known systems, which combine many rules."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case

FEATURES = (1, "T", 8)


@case(FEATURES, period=8)
def zipformer() -> Forward:
    """Stacks at three rates share one chunk mask, which fills with -1000."""
    factors = (1, 2, 4)
    projections = nn.ModuleList(nn.Linear(8, 24) for _ in factors)

    def forward(x: Tensor) -> Tensor:
        length = x.shape[1]
        chunk = torch.arange(length) // 8
        hidden = (chunk > chunk[:, None]) | (chunk < chunk[:, None] - 2)
        for project, factor in zip(projections, factors, strict=True):
            steps = (length + factor - 1) // factor
            padded = torch.cat([x, x[:, -1:].expand(1, steps * factor - length, 8)], 1)
            q, k, v = project(padded.reshape(1, steps, factor, 8).mean(2)).chunk(3, -1)
            y = (q @ k.transpose(1, 2)).masked_fill(hidden[::factor, ::factor], -1000).softmax(-1) @ v
            x = x + y[:, :, None].expand(1, steps, factor, 8).reshape(1, steps * factor, 8)[:, :length]
        return x

    return forward


@case(FEATURES, period=4)
def wenet() -> Forward:
    """A second product takes its keys from a long table of positions."""
    project, place = nn.Linear(8, 24), nn.Linear(8, 8)
    table = torch.randn(1, 5000, 8)

    def forward(x: Tensor) -> Tensor:
        steps = torch.arange(x.shape[1])
        first, last = ((steps // 4 - 2) * 4).clamp(min=0), (steps // 4 + 1) * 4
        hidden = (steps < first[:, None]) | (steps >= last[:, None])
        q, k, v = project(x).chunk(3, -1)
        scores: Tensor = q @ k.transpose(1, 2) + q @ place(table[:, : x.shape[1]]).transpose(1, 2)
        y: Tensor = scores.masked_fill(hidden, -math.inf).softmax(-1).masked_fill(hidden, 0) @ v
        return y

    return forward


@case((1, "T"))
def amp_modeller() -> Forward:
    """Unpadded layers, whose branches are aligned by slices from the end."""
    dilations = (1, 2, 4, 8)
    layers = nn.ModuleList(nn.Conv1d(4, 4, 3, dilation=dilation) for dilation in dilations)
    lift = nn.Conv1d(1, 4, 1)

    def forward(x: Tensor) -> Tensor:
        length = x.shape[1]
        x = condition = lift(F.pad(x, (2 * sum(dilations), 0))[:, None])
        heads = []
        for layer in layers:
            z = layer(x)
            z = torch.tanh(z + condition[..., -z.shape[2] :])
            x = x[..., -z.shape[2] :] + z
            heads.append(z[..., -length:])
        return torch.stack(heads).sum(0)

    return forward
