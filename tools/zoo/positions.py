"""Attention with relative positions, and masks made from lengths or stored tables."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case
from .attention import FEATURES, HEADS, WIDTH, Attention, chunks, distance, outside, weighing


@case(FEATURES, period=4)
def relative_shift() -> Forward:
    table, project = torch.randn(1, 999, WIDTH), nn.Linear(WIDTH, WIDTH, bias=False)
    content, place = torch.randn(2, HEADS, 1, WIDTH // HEADS)

    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n = q.shape[2]
        offsets = project(table[:, 500 - n : 499 + n]).view(1, -1, HEADS, WIDTH // HEADS).permute(0, 2, 3, 1)
        shifted = F.pad((q + place) @ offsets, (1, 0)).view(1, HEADS, -1, n)[:, :, 1:].view(1, HEADS, n, 2 * n - 1)
        scores = ((q + content) @ k.transpose(-1, -2) + shifted[..., :n]) / 3
        return scores.masked_fill(~chunks(n, 4, 2), -1e4).softmax(-1) @ v

    attend = Attention(mix)
    attend.project = project
    return attend


@case(FEATURES)
def relative_gather() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n = q.shape[2]
        offsets = (torch.arange(n - 1, -n, -1)[None] * 0.5 ** torch.arange(8.0)[:, None]).sin()
        places = (n - 1 - distance(n)).expand(1, HEADS, n, n)
        scores = q @ k.transpose(-1, -2) + (q @ offsets).gather(3, places)
        return scores.masked_fill(outside(n, 9, 2), -math.inf).softmax(-1) @ v

    return Attention(mix)


@case(FEATURES)
def relative_lookup() -> Forward:
    keys, values = torch.randn(2, 9, WIDTH // HEADS)

    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n = q.shape[2]
        places = distance(n).clamp(-4, 4) + 4
        scores = q @ k.transpose(-1, -2) + (q @ keys.T).gather(3, places.expand(1, HEADS, n, n))
        weights = scores.masked_fill(outside(n, 7, 1), -1e9).softmax(-1)
        return weights @ v + torch.einsum("bhlr,lrd->bhld", weights, values[places])

    return Attention(mix)


@case(FEATURES)
def logarithmic_buckets() -> Forward:
    table = torch.randn(16, HEADS)

    def weigh(scores: Tensor, steps: int) -> Tensor:
        lag = distance(steps).clamp(min=0)
        far = 8 + ((lag.float().clamp(min=1) / 8).log() / math.log(128 / 8) * 8).long()
        bias = table[torch.where(lag < 8, lag, far.clamp(max=15))].permute(2, 0, 1)
        return (scores + bias).masked_fill(outside(steps, 30, 0), -1e9).softmax(-1)

    return weighing(weigh)


@case(FEATURES)
def additive_scores() -> Forward:
    query, key, score = nn.Linear(WIDTH, 4), nn.Linear(WIDTH, 4), nn.Linear(4, 1)

    def forward(x: Tensor) -> Tensor:
        scores = score((query(x)[:, :, None] + key(x)[:, None]).tanh()).squeeze(3)
        weights = scores.masked_fill(outside(x.shape[1], 5, 2), -1e9).softmax(2)
        return (weights[..., None] * x[:, None]).sum(2)

    return forward


@case(FEATURES)
def mask_from_length() -> Forward:
    conv = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)

    def padding(steps: int) -> Tensor:
        return torch.arange(steps)[None] >= (torch.ones(1, dtype=torch.long) * steps)[:, None]

    attend = weighing(lambda s, n: s.masked_fill(outside(n, 5, 0) | padding(n)[:, None], -1e4).softmax(-1))
    return lambda x: conv(attend(x).masked_fill(padding(x.shape[1])[..., None], 0).transpose(1, 2))


@case(FEATURES)
def wide_band_in_buffer() -> Forward:
    bias = torch.zeros(400, 400).masked_fill(outside(400, 140, 0), -math.inf)
    return weighing(lambda s, n: (s + bias[:n, :n]).softmax(-1))


@case(FEATURES, refused="(?i)softmax")
def buffer_that_widens_late() -> Forward:
    hidden = outside(400, 4, 0) & (torch.arange(400)[:, None] < 300)
    return weighing(lambda s, n: s.masked_fill(hidden[:n, :n], -1e9).softmax(-1))


@case(FEATURES)
def dilated_band() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        seen = ~outside(steps, 12, 0) & (distance(steps) % 3 == 0)
        return (scores + torch.eye(steps)).masked_fill(~seen, -1e9).softmax(-1)

    return weighing(weigh)


@case(FEATURES)
def decaying_retention() -> Forward:
    return weighing(lambda s, n: s.relu() * 0.9 ** distance(n).abs() * ~outside(n, 11, 0))


@case(FEATURES)
def repeated_mask() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v, n = q[0], k[0], v[0], q.shape[2]
        bias = torch.ones(n, n).triu(-6).tril(1).log().repeat(HEADS, 1, 1)
        return torch.bmm(torch.baddbmm(bias, q, k.transpose(1, 2), alpha=0.3).softmax(2), v)[None]

    return Attention(mix)
