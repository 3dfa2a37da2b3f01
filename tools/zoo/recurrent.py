"""Recurrent models, and the speech enhancers that fold time into other axes."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case

FEATURES = (1, "T", 6)


@case((2, "T", 5, 4))
def dual_path_batch_first() -> Forward:
    across = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
    along, norm = nn.GRU(4, 4, batch_first=True), nn.LayerNorm([5, 4])

    def forward(x: Tensor) -> Tensor:
        b, t, f, c = x.shape
        x = x + norm(across(x.reshape(b * t, f, c))[0].reshape(b, t, f, c))
        return x + along(x.transpose(1, 2).reshape(b * f, t, c))[0].view(b, f, t, c).transpose(1, 2)

    return forward


@case((2, 4, "T", 5))
def dual_path_time_first() -> Forward:
    across, along, norm = nn.GRU(4, 2, bidirectional=True), nn.LSTM(4, 4), nn.GroupNorm(2, 4)

    def forward(x: Tensor) -> Tensor:
        b, c, t, f = x.shape
        y = across(x.permute(3, 2, 0, 1).reshape(f, t * b, c))[0]
        y = norm(y.permute(1, 2, 0)).reshape(t, b, c, f).transpose(2, 3)
        return along(y.reshape(t, b * f, c))[0].view(t, b, f, c).permute(1, 3, 0, 2)

    return forward


# Two overlapping chunks are joined into one step before they are parted, so the first waits for the second.
@case((1, 4, "T"), period=4, slack=4)
def dual_path_chunks() -> Forward:
    inner, outer = nn.LSTM(4, 2, bidirectional=True), nn.LSTM(4, 4)

    def forward(x: Tensor) -> Tensor:
        y = F.pad(x, (4, 12 - (x.shape[2] + 4) % 8))
        halves = [y[..., :-4].reshape(4, -1, 8), y[..., 4:].reshape(4, -1, 8)]
        y = torch.cat(halves, 2).view(4, -1, 8).permute(2, 1, 0)
        y = outer(inner(y)[0].transpose(0, 1))[0].permute(2, 0, 1).reshape(1, 4, -1, 16)
        y = y[..., :8].reshape(1, 4, -1)[..., 4:] + y[..., 8:].reshape(1, 4, -1)[..., :-4]
        return y[..., : x.shape[2]]

    return forward


@case((1, 1, 9, "T"))
def full_and_sub_band() -> Forward:
    full, sub = nn.LSTM(9, 9, batch_first=True), nn.LSTM(6, 2, batch_first=True)

    def forward(x: Tensor) -> Tensor:
        x = F.pad(x.abs(), (0, 2))
        t = x.shape[3]
        x = x / (x.sum(2, keepdim=True).cumsum(3) / torch.arange(9, 9 * t + 1, 9) + 1e-3)
        bands = F.unfold(F.pad(x, (0, 0, 2, 2), "reflect"), (5, 1)).view(5, 9, t).permute(1, 2, 0)
        y = torch.cat([bands, full(x[:, 0].transpose(1, 2))[0].permute(2, 1, 0)], 2)
        return sub(y)[0].permute(2, 0, 1)[None, ..., 2:]

    return forward


@case((1, 1, 9, "T"))
def sub_bands_of_full_length() -> Forward:
    def forward(x: Tensor) -> Tensor:
        t = x.shape[3]
        return F.unfold(F.pad(x, (0, 0, 1, 1), "reflect"), (3, t)).reshape(1, 3, t, 9)

    return forward


@case((1, 1, "T", 8, 2))
def deep_filter() -> Forward:
    gru, grouped = nn.GRU(16, 8, batch_first=True), torch.randn(2, 4, 12)

    def forward(x: Tensor) -> Tensor:
        hidden = gru(x[:, 0].flatten(2))[0].unflatten(2, (2, 4))
        taps = torch.einsum("btgi,gih->btgh", hidden, grouped).reshape(1, 1, -1, 4, 2, 3).tanh()
        frames = F.pad(x[..., :4, :], (0, 0, 0, 0, 1, 1)).unfold(2, 3, 1)
        y = x.clone()
        y[..., :4, :] = (frames * taps).sum(-1)
        return y

    return forward


@case((1, 4, "T", 5))
def attention_across_bands() -> Forward:
    attend, conv = nn.MultiheadAttention(4, 2, batch_first=True), nn.Conv2d(4, 4, (2, 3), 1, 1)

    def forward(x: Tensor) -> Tensor:
        y = conv(x)[:, :, :-1].permute(0, 2, 3, 1).flatten(0, 1)
        return attend(y, y, y)[0].view(1, -1, 5, 4)

    return forward


@case((2, "T", 1, 6, 6), length=50)
def frames_of_video() -> Forward:
    look = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    conv, lstm = nn.Conv3d(1, 1, 3, padding=1), nn.LSTM(4, 3, batch_first=True)
    return lambda x: lstm(look(conv(x.transpose(1, 2)).transpose(1, 2).flatten(0, 1)).view(2, -1, 4))[0]


@case((3, "T", 6))
def learned_state() -> Forward:
    lstm, h, c = nn.LSTM(6, 5, 2, batch_first=True), torch.randn(2, 1, 5), torch.randn(2, 1, 5)
    return lambda x: lstm(x, (h.repeat(1, x.shape[0], 1), c.repeat(1, x.shape[0], 1)))[0]


@case(FEATURES, shortest=3)
def first_frame_state() -> Forward:
    start, gru = nn.Linear(6, 5), nn.GRU(6, 5, batch_first=True)
    return lambda x: gru(x - x[:, :3].mean(1, keepdim=True), start(x[:, 0]).tanh()[None])[0]


@case(FEATURES)
def plain_rnn() -> Forward:
    first, second = nn.RNN(6, 5, batch_first=True), nn.RNN(5, 4, nonlinearity="relu", batch_first=True)
    return lambda x: second(first(x)[0])[0]


@case(FEATURES)
def final_state() -> Forward:
    lstm, head = nn.LSTM(6, 5, 2, batch_first=True), nn.Linear(5, 3)

    def forward(x: Tensor) -> tuple[Tensor, ...]:
        y, (h, c) = lstm(x)
        return y, h, c, head(y[:, -1])

    return forward


@case(FEATURES, refused="LSTM")
def bidirectional() -> Forward:
    lstm = nn.LSTM(6, 5, batch_first=True, bidirectional=True)
    return lambda x: lstm(x)[0]


@case((1, 1, 6), {"h": (1, 1, 5), "c": (1, 1, 5)}, carry={1: "h", 2: "c"})
def step_lstm() -> Forward:
    lstm = nn.LSTM(6, 5)

    def forward(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        y, state = lstm(x, (h, c))
        return y * 2, *state

    return forward


@case((1, 4, 2), {"cache": (2, 1, 4, 4), "state": (1, 4)}, carry={1: "cache", 2: "state"})
def step_cached_convolution() -> Forward:
    layers, cell = nn.ModuleList(nn.Conv1d(4, 4, 3, dilation=2) for _ in range(2)), nn.GRUCell(4, 4)

    def forward(x: Tensor, cache: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        kept = torch.zeros_like(cache)
        for i, layer in enumerate(layers):
            joined = torch.cat([cache[i], x], 2)
            kept[i], x = joined[..., 2:], layer(joined).relu()
        state = cell(x.mean(2), state)
        return x * state[..., None], kept, state

    return forward
