"""Attention within blocks, and other ways of cutting time that libraries of models use."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case
from .attention import FEATURES, WIDTH, Attention, distance, outside, weighing


@case(FEATURES, period=8)
def look_around() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n = q.shape[2]
        q, k, v = (F.pad(each[0], (0, 0, 0, -n % 8)).view(2, -1, 8, 8) for each in (q, k, v))
        k, v = (torch.cat([F.pad(each, (0, 0, 0, 0, 1, 0))[:, :-1], each], 2) for each in (k, v))
        return ((q @ k.transpose(-1, -2)).softmax(-1) @ v).reshape(1, 2, -1, 8)[:, :, :n]

    return Attention(mix)


@case(FEATURES, period=6)
def block_diagonal() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        block = (torch.arange(steps).float() / 6).floor()
        return scores.masked_fill(block[:, None] != block, -math.inf).log_softmax(-1).exp()

    return weighing(weigh)


@case(FEATURES, period=5)
def chunk_ends_clamped() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        place = torch.arange(steps)
        start, end = ((place // 5 - 2) * 5).clamp(min=0), ((place // 5 + 1) * 5).clamp(max=steps)
        return scores.masked_fill((place < start[:, None]) | (place >= end[:, None]), -1e4).softmax(-1)

    return weighing(weigh)


@case(FEATURES)
def mask_by_assignment() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        bias = torch.zeros(steps, steps)
        bias[outside(steps, 6, 1)] = -math.inf
        return (scores + bias).softmax(-1)

    return weighing(weigh)


@case(FEATURES)
def attention_sink() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        powers = scores.masked_fill(outside(steps, 6, 0), -math.inf).exp()
        return powers / (1 + powers.sum(-1, keepdim=True))

    return weighing(weigh)


@case(FEATURES)
def talking_heads() -> Forward:
    mixer = torch.randn(2, 2)
    return weighing(
        lambda s, n: torch.einsum("bhij,hg->bgij", s, mixer).masked_fill(outside(n, 5, 1), -1e9).softmax(-1)
    )


@case(FEATURES, period=2)
def pooled_keys() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = k[:, :, ::2], v[:, :, ::2]
        lag = torch.arange(q.shape[2])[:, None] - 2 * torch.arange(k.shape[2])
        return F.scaled_dot_product_attention(q, k, v, (lag >= 0) & (lag < 9))

    return Attention(mix)


@case(FEATURES)
def padded_keys() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = F.pad(k, (0, 0, 6, 2)), F.pad(v, (0, 0, 6, 2))
        lead = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
        return F.scaled_dot_product_attention(q, k, v, (lead >= 0) & (lead <= 8))

    return Attention(mix)


@case(FEATURES)
def linear_attention() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = F.elu(q) + 1, F.elu(k) + 1
        memory = torch.einsum("bhtd,bhte->bhtde", k, v).cumsum(2)
        return torch.einsum("bhtd,bhtde->bhte", q, memory) / (q * k.cumsum(2)).sum(-1, keepdim=True)

    return Attention(mix)


@case(FEATURES)
def smoothing_matrix() -> Forward:
    def forward(x: Tensor) -> Tensor:
        weights = (3 - distance(x.shape[1]).abs()).clamp(min=0).float()
        return (weights / weights.sum(1, keepdim=True)) @ x

    return forward


@case(FEATURES)
def class_token() -> Forward:
    token, attend = torch.randn(1, 1, WIDTH), weighing(lambda s, n: s.masked_fill(outside(n, 4, 0), -1e9).softmax(-1))
    return lambda x: attend(torch.cat([token.expand(x.shape[0], -1, -1), x], 1))[:, 1:]


@case(FEATURES, length=600)
def deep_and_wide() -> Forward:
    return nn.Sequential(
        *(weighing(lambda s, n: s.masked_fill(outside(n, 249, 0), -1e9).softmax(-1)) for _ in range(6))
    )


# Three steps pass the GRU side by side, so the first waits for the third.
@case((1, 4, "T"), period=3, slack=2)
def dilation_by_reshape() -> Forward:
    gru = nn.GRU(4, 4)

    def forward(x: Tensor) -> Tensor:
        phases = F.pad(x, (0, -x.shape[2] % 3)).view(4, -1, 3).permute(1, 2, 0)
        return gru(phases)[0].reshape(1, -1, 4)[:, : x.shape[2]]

    return forward


@case((1, 4, "T"), period=4)
def centre_cropped_skips() -> Forward:
    first, second = nn.Conv1d(4, 4, 5), nn.Conv1d(4, 4, 4, 2)

    def forward(x: Tensor) -> Tensor:
        skip = first(x)
        y = F.interpolate(second(skip), scale_factor=2.0)
        margin = (skip.shape[2] - y.shape[2]) // 2
        return torch.cat([y, skip[..., margin : margin + y.shape[2]], x[..., 3 : 3 + y.shape[2]]], 1)

    return forward


@case((1, 4, "T"), period=2)
def padded_to_match() -> Forward:
    down, up = nn.Conv1d(4, 4, 2, 2), nn.ConvTranspose1d(4, 4, 2, 2)

    def forward(x: Tensor) -> Tensor:
        y = up(down(x))
        missing = x.shape[2] - y.shape[2]
        return x + F.pad(y, (missing // 2, missing - missing // 2))

    return forward


@case((1, 4, "T"), period=4)
def cut_to_shorter() -> Forward:
    down, up = nn.Conv1d(4, 4, 5, 4, 2), nn.ConvTranspose1d(4, 4, 6, 4, 1, output_padding=1, groups=2)

    def forward(x: Tensor) -> Tensor:
        y = up(down(x)).narrow(2, 0, x.shape[2])
        return torch.cat([y[..., -x.shape[2] :] * x, x.new_zeros(1, 4, 2)], 2)

    return forward


@case((1, "T", 6), period=4)
def block_statistics() -> Forward:
    def forward(x: Tensor) -> Tensor:
        blocks = F.pad(x, (0, 0, 0, -x.shape[1] % 4), "replicate").unflatten(1, (-1, 4))
        gate = blocks.amax(2).sigmoid().repeat_interleave(4, 1)[:, : x.shape[1]]
        return x * gate + blocks.flip(2).flatten(1, 2)[:, : x.shape[1]]

    return forward


@case((1, "T", 6))
def masked_assignment() -> Forward:
    def forward(x: Tensor) -> Tensor:
        y = x.clone()
        y[y < -1] = -1
        y[..., [0, 3]] = x[..., [1, 2]]
        return torch.nan_to_num(y.log(), nan=0.0) + torch.stack(x.split(2, -1), -1).flatten(2)

    return forward


@case((1, "T", 6))
def even_and_odd_steps() -> Forward:
    def forward(x: Tensor) -> Tensor:
        sign = 1 - 2 * (torch.arange(x.shape[1]) % 2)
        fade = (torch.arange(x.shape[1]) / 10).clamp(max=1)
        return x * (sign * fade)[:, None] + F.pad(x, (0, 0, 2, 0))[:, : x.shape[1]]

    return forward
