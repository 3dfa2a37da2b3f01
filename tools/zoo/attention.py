"""Attention, with the many spellings of masks and positions."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case

WIDTH, HEADS = 16, 2
FEATURES = (1, "T", WIDTH)


def distance(steps: int) -> Tensor:
    """How far each key lies behind each query."""
    place = torch.arange(steps)
    return place[:, None] - place[None, :]


def outside(steps: int, back: int, ahead: int) -> Tensor:
    return (distance(steps) > back) | (distance(steps) < -ahead)


def chunks(steps: int, size: int, left: int) -> Tensor:
    chunk = torch.div(torch.arange(steps), size, rounding_mode="trunc")
    return (chunk[None] <= chunk[:, None]) & (chunk[None] >= chunk[:, None] - left)


class Attention(nn.Module):
    """Multi-head attention around a function of queries, keys and values."""

    def __init__(self, mix: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.mix, self.into, self.out = mix, nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        batch, steps, _ = x.shape
        q, k, v = self.into(x).view(batch, steps, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        return x + self.out(self.mix(q, k, v).transpose(1, 2).reshape(batch, steps, WIDTH))


def weighing(weigh: Callable[[Tensor, int], Tensor]) -> Attention:
    """Attention around a function from scores, and their number of steps, to weights."""
    return Attention(lambda q, k, v: weigh(q @ k.transpose(-1, -2) / 2, q.shape[2]) @ v)


@case(FEATURES, period=4)
def conformer_chunked() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        hidden = chunks(steps, 4, 2)[None, None].eq(0)
        return scores.masked_fill(hidden, -math.inf).softmax(-1).masked_fill(hidden, 0.0)

    attend, norm = weighing(weigh), nn.LayerNorm(WIDTH)
    feed = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 32), nn.SiLU(), nn.Linear(32, WIDTH))
    convolve = nn.Sequential(
        nn.Conv1d(WIDTH, 2 * WIDTH, 1),
        nn.GLU(1),
        nn.ConstantPad1d((6, 0), 0.0),
        nn.Conv1d(WIDTH, WIDTH, 7, groups=WIDTH),
        nn.BatchNorm1d(WIDTH),
        nn.SiLU(),
    )

    def forward(x: Tensor) -> Tensor:
        x = attend(x + 0.5 * feed(x))
        return norm(x + convolve(x.transpose(1, 2)).transpose(1, 2))

    return forward


@case((1, "T", 20), period=16, length=260)
def conformer_subsampled() -> Forward:
    front = nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 4, 3, 2), nn.ReLU())
    attend = weighing(lambda s, n: torch.where(chunks(n, 4, 1), s, -1e9).softmax(-1))
    return lambda x: attend(front(x[:, None]).transpose(1, 2).flatten(2))


@case(("B", "T", WIDTH))
def multihead_triu() -> Forward:
    attend = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(x: Tensor) -> Tensor:
        ones = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool)
        return attend(x, x, x, attn_mask=ones.triu(3) | ones.tril(-9))[0]

    return forward


@case(("T", 2, WIDTH))
def encoder_time_first() -> Forward:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 32, activation="gelu", norm_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(x: Tensor) -> Tensor:
        never = torch.full((x.shape[0], x.shape[0]), -math.inf)
        return encoder(x, mask=never.triu(1) + never.tril(-12), is_causal=False)

    return forward


@case(FEATURES)
def additive_abs() -> Forward:
    return weighing(lambda s, n: (s + (1 - (distance(n).abs() <= 5).float()) * -1e4).softmax(-1))


@case(FEATURES)
def sliced_buffer() -> Forward:
    allowed = torch.ones(512, 512).tril().triu(-10).view(1, 1, 512, 512)
    return weighing(lambda s, n: s.masked_fill(allowed[:, :, :n, :n] == 0, -1e9).softmax(-1))


@case(FEATURES)
def relative_bias() -> Forward:
    table = nn.Embedding(17, HEADS)

    def weigh(scores: Tensor, steps: int) -> Tensor:
        scores = scores + table(distance(steps).clamp(-8, 8) + 8).permute(2, 0, 1)
        return scores.masked_fill(outside(steps, 14, 2), torch.finfo(torch.float32).min).softmax(-1)

    attend = weighing(weigh)
    attend.table = table
    return attend


@case(FEATURES)
def relative_keys() -> Forward:
    table = nn.Embedding(9, WIDTH // HEADS)

    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        relative = torch.einsum("bhld,lrd->bhlr", q, table(distance(q.shape[2]).clamp(-2, 6) + 2))
        scores = (q @ k.transpose(-1, -2) + relative) / 3
        return scores.masked_fill(outside(q.shape[2], 10, 1), -math.inf).softmax(-1) @ v

    attend = Attention(mix)
    attend.table = table
    return attend


@case(FEATURES)
def alibi() -> Forward:
    slopes = torch.tensor([0.25, 0.0625]).view(HEADS, 1, 1)
    return weighing(lambda s, n: (s - slopes * distance(n)).masked_fill(outside(n, 20, 0), -1e9).softmax(-1))


@case(FEATURES)
def rotary_fused() -> Forward:
    def turn(x: Tensor) -> Tensor:
        angles = torch.outer(torch.arange(x.shape[2]).float(), 0.1 ** torch.arange(4.0))
        angles, (a, b) = torch.cat([angles, angles], -1), x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-b, a], -1) * angles.sin()

    return Attention(lambda q, k, v: F.scaled_dot_product_attention(turn(q), turn(k), v, ~outside(q.shape[2], 16, 0)))


@case(FEATURES)
def grouped_queries() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (each[:, :1].repeat_interleave(HEADS, 1) for each in (k, v))
        bias = torch.zeros(q.shape[2], q.shape[2]).masked_fill(outside(q.shape[2], 70, 0), -1e9)
        return F.scaled_dot_product_attention(q, k, v, bias)

    return Attention(mix)


@case(FEATURES)
def sinusoids_assigned() -> Forward:
    attend = weighing(lambda s, n: s.masked_fill(outside(n, 6, 1), -1e4).softmax(-1))

    def forward(x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[1]).unsqueeze(1) * torch.exp(torch.arange(0, WIDTH, 2) * -0.5)
        code = torch.zeros(x.shape[1], WIDTH)
        code[:, 0::2], code[:, 1::2] = angles.sin(), angles.cos()
        return attend(x + code)

    return forward


@case((1, "T"), tokens=30)
def tokens_and_places() -> Forward:
    words, places, table = nn.Embedding(30, WIDTH), nn.Embedding(400, WIDTH), torch.randn(1, 400, 1)
    attend = weighing(lambda s, n: s.masked_fill(outside(n, 8, 0), -math.inf).softmax(-1))

    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        y = attend(words(x) + places(torch.arange(x.shape[1])) + table[:, : x.shape[1]])
        return y.log_softmax(-1), y.argmax(-1)

    return forward


@case(FEATURES)
def einsum_heads_last() -> Forward:
    into = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(x: Tensor) -> Tensor:
        q, k, v = into(x).unflatten(-1, (3, HEADS, -1)).unbind(2)
        scores = torch.einsum("bihd,bjhd->bijh", q, k)
        scores = scores.masked_fill(outside(x.shape[1], 7, 2)[..., None], -1e9)
        return torch.einsum("bijh,bjhd->bihd", scores.softmax(2), v).flatten(2)

    return forward


@case((1, WIDTH, "T"))
def einsum_keys_first() -> Forward:
    into = nn.Conv1d(WIDTH, 3 * WIDTH, 1)

    def forward(x: Tensor) -> Tensor:
        q, k, v = into(x).view(1, 3, HEADS, -1, x.shape[2]).unbind(1)
        scores = torch.einsum("bhct,bhcs->bhts", k, q)
        weights = scores.masked_fill(outside(x.shape[2], 1, 6), -math.inf).softmax(2)
        return torch.einsum("bhts,bhct->bhcs", weights, v).reshape(1, WIDTH, -1)

    return forward


@case(FEATURES)
def softmax_by_hand() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        weights = (5 * torch.tanh(scores / 5)).exp() * ~outside(steps, 9, 0)
        return weights / weights.sum(-1, keepdim=True)

    return weighing(weigh)


@case(FEATURES)
def stabilised_softmax() -> Forward:
    def weigh(scores: Tensor, steps: int) -> Tensor:
        scores = scores.masked_fill(outside(steps, 9, 3), -math.inf)
        return (scores - scores.amax(-1, keepdim=True)).softmax(-1)

    return weighing(weigh)


@case(FEATURES, {"audio": (1, "4*T", WIDTH)})
def cross_rates() -> Forward:
    attend = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(x: Tensor, audio: Tensor) -> Tensor:
        lag = torch.arange(x.shape[1])[:, None] - torch.arange(audio.shape[1])[None] // 4
        return attend(x, audio, audio, attn_mask=(lag < 0) | (lag > 2), need_weights=False)[0]

    return forward


@case(FEATURES, period=8)
def blocks_by_reshape() -> Forward:
    attend = weighing(lambda s, _: s.softmax(-1))

    def forward(x: Tensor) -> Tensor:
        blocks = F.pad(x, (0, 0, 0, (8 - x.shape[1] % 8) % 8)).view(-1, 8, WIDTH)
        return attend(blocks).view(1, -1, WIDTH)[:, : x.shape[1]]

    return forward


@case(FEATURES)
def neighbours_by_unfold() -> Forward:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (F.pad(each, (0, 0, 5, 1)).unfold(2, 7, 1) for each in (k, v))
        return (v @ (q.unsqueeze(3) @ k).softmax(-1).transpose(-1, -2)).squeeze(-1)

    return Attention(mix)


@case(FEATURES, refused="(?i)softmax")
def causal_without_bound() -> Forward:
    return weighing(lambda s, n: s.masked_fill(distance(n) < 0, -math.inf).softmax(-1))


@case(FEATURES, refused="(?i)softmax")
def band_and_first_step() -> Forward:
    return weighing(lambda s, n: s.masked_fill(outside(n, 4, 0) & (torch.arange(n) > 0), -1e9).softmax(-1))


@case(FEATURES, refused="(?i)softmax")
def masked_after_softmax() -> Forward:
    return weighing(lambda s, n: s.softmax(-1) * ~outside(n, 4, 0))
