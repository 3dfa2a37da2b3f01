"""Shifts, edits and statistics of single steps, and models of fixed windows."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case

FEATURES, CHANNELS = (1, "T", 6), (1, 4, "T")


@case(FEATURES)
def replicate_by_cat() -> Forward:
    def forward(x: Tensor) -> Tensor:
        padded = torch.cat([x[:, :1].repeat(1, 3, 1), x, x[:, -1:].expand(-1, 3, -1)], 1)
        return x - F.avg_pool1d(padded.transpose(1, 2), 7, 1).transpose(1, 2)

    return forward


@case(CHANNELS, shortest=3)
def mirror_by_flip() -> Forward:
    conv = nn.Conv1d(4, 4, 5, padding=2, padding_mode="replicate")
    return lambda x: conv(torch.cat([x[..., :3].flip(2), x, x[..., -3:].flip(2)], 2))


@case(FEATURES)
def differences() -> Forward:
    return lambda x: (
        torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1),
        x.roll(2, 2) + x.flip(2) + x.cumsum(2),
    )


@case(FEATURES)
def diff() -> Forward:
    return lambda x: torch.diff(x, dim=1, prepend=x[:, :1])[..., 1:] + torch.diff(x, dim=2)


@case(FEATURES)
def assign_channels() -> Forward:
    def forward(x: Tensor) -> Tensor:
        y = x.clone()
        y[:, :, :2] = x[:, :, 4:].tanh()
        y[..., 3] *= 2
        y[..., 5] = 0
        return y

    return forward


@case((2, "T", 6))
def temporal_shift() -> Forward:
    def forward(x: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        y[:, 1:, :2], y[:, :-1, 2:4], y[:, :, 4:] = x[:, :-1, :2], x[:, 1:, 2:4], x[:, :, 4:]
        return y

    return forward


@case(CHANNELS, shortest=2)
def assign_ends() -> Forward:
    def forward(x: Tensor) -> Tensor:
        y = x.clone()
        y[..., 1:] -= 0.9 * x[..., :-1]
        y[..., 0] = 0
        y[..., -2:] = 1
        return y

    return forward


@case(FEATURES)
def roll_and_clear() -> Forward:
    return lambda x: F.pad(x, (0, 0, 1, -1)) * (torch.arange(x.shape[1]) >= 3)[:, None]


@case(FEATURES)
def context_by_index() -> Forward:
    def forward(x: Tensor) -> Tensor:
        places = torch.arange(x.shape[1])[:, None] + torch.tensor([-4, -1, 0, 2])
        return x[:, places.clamp(0, x.shape[1] - 1)].flatten(2)

    return forward


@case(FEATURES)
def delay_by_gather() -> Forward:
    def forward(x: Tensor) -> Tensor:
        places = (torch.arange(x.shape[1]) - 2).clamp(min=0)
        return x.gather(1, places[None, :, None].expand(1, -1, 6)) + x.index_select(1, places)

    return forward


@case(CHANNELS)
def running_statistics() -> Forward:
    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        count, total = torch.ones_like(x).cumsum(2), x.cumsum(2)
        spread = ((x - total / count).square().cumsum(2) / count + 0.1).rsqrt()
        return (x - total / count) * spread, (total[..., 5:] - total[..., :-5]) / 5

    return forward


@case(FEATURES)
def frame_statistics() -> Forward:
    return lambda x: (
        (x - x.mean(2, keepdim=True)) / x.std(2, keepdim=True) + x.logsumexp(2, keepdim=True),
        F.normalize(x, dim=2) + x.abs().log1p() + F.celu(x) + x.atan() + F.softshrink(x),
        x.topk(2).values + x.sort().values[..., :2],
        F.one_hot(x.argmax(2), 6) * x,
    )


@case(CHANNELS, refused="ReduceM|mean")
def whole_signal_mean() -> Forward:
    return lambda x: x - x.mean(2, keepdim=True)


@case(CHANNELS, refused="(?i)slice|concat")
def roll_in_time() -> Forward:
    return lambda x: x + x.roll(1, 2)


@case(CHANNELS, refused="(?i)slice|flip")
def reversed_time() -> Forward:
    return lambda x: x.flip(2).cumsum(2)


@case((1, 4, 24), window=(24, 4))
def window_unpadded() -> Forward:
    layers = [nn.Conv1d(4, 8, 5), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(8, 4, 3)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 3))


@case((1, 20, 6), window=(20, 7))
def window_bidirectional() -> Forward:
    gru = nn.GRU(6, 4, batch_first=True, bidirectional=True)
    return lambda x: gru(x - x.mean(1, keepdim=True))[0].amax(1)
