"""Models that change their rate: codecs, vocoders, framing and spectra."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Forward, case

AUDIO, CHANNELS = (1, 1, "T"), (1, 4, "T")


@case(AUDIO, period=16, length=400)
def demucs() -> Forward:
    widths = ((1, 4), (4, 8))
    down = nn.ModuleList(
        nn.Sequential(nn.Conv1d(a, b, 8, 4), nn.ReLU(), nn.Conv1d(b, 2 * b, 1), nn.GLU(1)) for a, b in widths
    )
    up = nn.ModuleList(
        nn.Sequential(nn.Conv1d(b, 2 * b, 1), nn.GLU(1), nn.ConvTranspose1d(b, a, 8, 4)) for a, b in reversed(widths)
    )
    lstm = nn.LSTM(8, 8, 2)

    def forward(x: Tensor) -> Tensor:
        valid = length = x.shape[-1]
        for _ in down:
            valid = (valid - 5) // 4 + 1
        for _ in up:
            valid = (valid - 1) * 4 + 8
        x, skips = F.pad(x, (0, valid - length)), []
        for layer in down:
            skips.append(x := layer(x))
        x = lstm(x.permute(2, 0, 1))[0].permute(1, 2, 0)
        for layer in up:
            x = layer(x + skips.pop()[..., : x.shape[-1]])
        return x[..., :length]

    return forward


@case(AUDIO, period=15, length=400)
def float_ceil_padding() -> Forward:
    layers = nn.ModuleList([nn.Conv1d(1, 4, 6, 3), nn.Conv1d(4, 8, 10, 5)])
    back = nn.ConvTranspose1d(8, 1, 30, 15)

    def forward(x: Tensor) -> Tensor:
        for layer, stride in zip(layers, (3, 5), strict=True):
            frames = (x.shape[-1] - stride) / stride + 1
            whole = frames.ceil().long() if isinstance(frames, Tensor) else math.ceil(frames)
            x = F.elu(layer(F.pad(x, (stride, whole * stride - x.shape[-1]), "reflect")))
        return back(x)[..., :-15]

    return forward


@case(CHANNELS, length=60)
def hifi_gan() -> Forward:
    entry, leave = nn.Conv1d(4, 8, 7, padding=3), nn.Conv1d(8, 1, 7, padding=3)
    ups = nn.ModuleList(nn.ConvTranspose1d(8, 8, 2 * s, s, s // 2) for s in (4, 2))
    blocks = nn.ModuleList(
        nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, k, dilation=d, padding=d * (k // 2)))
        for k, d in ((3, 1), (5, 3))
    )

    def forward(x: Tensor) -> Tensor:
        x = entry(x)
        for up in ups:
            x = up(F.leaky_relu(x, 0.1))
            x = torch.stack([x + block(x + x.sin() ** 2) for block in blocks]).mean(0)
        return leave(x).tanh()

    return forward


@case((2, 4, "T"))
def subpixel() -> Forward:
    conv, after = nn.Conv1d(4, 12, 3, padding=1), nn.Conv1d(4, 2, 5, padding=2)
    return lambda x: after(conv(x).view(2, 4, 3, -1).permute(0, 1, 3, 2).reshape(2, 4, -1))


@case((1, 1, "T", 6), period=2)
def pixel_shuffle() -> Forward:
    return nn.Sequential(nn.Conv2d(1, 8, 3, 2, 1), nn.PixelShuffle(2), nn.Conv2d(2, 1, 3, 1, 1))


@case((1, 1, "2*T", 6))
def pixel_unshuffle() -> Forward:
    return nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(4, 2, 3, 1, 1))


@case((1, "T", 5), period=3)
def frame_stacking() -> Forward:
    gru = nn.GRU(15, 6, batch_first=True)
    return lambda x: gru(x[:, : x.shape[1] // 3 * 3].reshape(1, -1, 15))[0]


@case((1, "T", 5), period=3)
def stacking_by_slices() -> Forward:
    def forward(x: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, 0, -x.shape[1] % 3))
        return torch.cat([x[:, i::3] for i in range(3)], -1)

    return forward


@case((1, "T"), period=10, length=300)
def unfold_frames() -> Forward:
    layer = nn.Linear(25, 4)
    return lambda x: layer(x.unfold(-1, 25, 10) * torch.hann_window(25))


@case((1, 2, "T", 6), period=2)
def unfold_patches() -> Forward:
    return lambda x: F.unfold(x, (3, 6), padding=(1, 0), stride=2)


@case((1, "T", 4), {"fast": (1, "3*T", 4)})
def repeat_interleave() -> Forward:
    return lambda x, fast: (x.repeat_interleave(3, 1) * fast, x + fast[:, 2::3])


@case(CHANNELS, period=2)
def interpolate_by_scale() -> Forward:
    return lambda x: (
        F.interpolate(x, scale_factor=3.0),
        F.interpolate(x, scale_factor=4.0, mode="linear"),
        F.interpolate(x, scale_factor=1.5, mode="linear"),
        F.interpolate(x, scale_factor=0.5),
    )


# The dynamo exporter gathers the next step even where its weight is 0.
@case(CHANNELS, slack=1)
def interpolate_by_size() -> Forward:
    return lambda x: (
        F.interpolate(x, size=x.shape[-1] * 2),
        F.interpolate(x, size=x.shape[-1] * 5, mode="linear"),
        F.interpolate(x[:, None], size=(7, x.shape[-1] * 2), mode="bilinear"),
    )


@case(CHANNELS, period=2)
def nearest_to_skip() -> Forward:
    down = nn.Conv1d(4, 4, 3, 2, 1)
    return lambda x: x + F.interpolate(down(x), size=x.shape[-1])


@case(CHANNELS, refused="Resize|Shape")
def aligned_corners() -> Forward:
    return nn.Upsample(scale_factor=2.0, mode="linear", align_corners=True)


@case(CHANNELS, period=6)
def ceil_pooling() -> Forward:
    return lambda x: (
        F.avg_pool1d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool1d(x, 3, ceil_mode=True),
        F.max_pool2d(x[:, None], (2, 3), (1, 2), ceil_mode=True),
        F.lp_pool1d(x, 2, 3, 1),
    )


@case((1, "T"), period=8, length=300)
def spectra_by_convolution() -> Forward:
    basis = torch.view_as_real(torch.fft.rfft(torch.eye(32))).permute(2, 1, 0).reshape(34, 1, 32)
    window, mask = torch.hamming_window(32), nn.Conv1d(17, 17, 3, padding=1)

    def forward(x: Tensor) -> Tensor:
        real, imaginary = F.conv1d(F.pad(x[:, None], (16, 16), "reflect"), basis * window, stride=8).chunk(2, 1)
        size, phase = mask((real**2 + imaginary**2).sqrt()), torch.atan2(imaginary, real + 1e-3)
        spectrum = torch.cat([size * phase.cos(), size * phase.sin()], 1)
        overlap = F.conv_transpose1d(torch.ones_like(real[:, :1]), window[None, None] ** 2, stride=8)
        y = F.conv_transpose1d(spectrum, basis * window / 32, stride=8) / (overlap + 1e-3)
        return y[:, 0, 16:-16]

    return forward


@case((1, 12, "T"))
def overlap_add_by_fold() -> Forward:
    return lambda x: F.fold(x, (1, (x.shape[-1] - 1) * 4 + 12), (1, 12), stride=(1, 4))[:, 0, 0]


@case((1, "T", 12))
def overlap_add_by_index() -> Forward:
    def forward(x: Tensor) -> Tensor:
        places = 4 * torch.arange(x.shape[1])[:, None] + torch.arange(12)
        return torch.zeros(1, 4 * x.shape[1] + 8).scatter_add(1, places.view(1, -1), x.flatten(1))

    return forward


@case((1, "T"), period=8, length=300)
def stft_and_inverse() -> Forward:
    window, mask = torch.hann_window(32), nn.Conv1d(17, 17, 1)

    def forward(x: Tensor) -> Tensor:
        spectrum = torch.stft(x, 32, 8, window=window, return_complex=True)
        gained = torch.view_as_real(spectrum) * mask(spectrum.abs()).sigmoid()[..., None]
        return torch.istft(torch.view_as_complex(gained), 32, 8, window=window)

    return forward


@case((1, "T", 16))
def frame_transforms() -> Forward:
    gains = torch.rand(9, 1)
    return lambda x: torch.fft.irfft(torch.view_as_complex(torch.view_as_real(torch.fft.rfft(x)) * gains))


@case((1, "T"), period=3)
def polyphase_resampler() -> Forward:
    filters = torch.randn(2, 1, 15)

    def forward(x: Tensor) -> Tensor:
        phases = F.conv1d(F.pad(x, (6, 9))[:, None], filters, stride=3)
        return phases.transpose(1, 2).reshape(1, -1)[:, : (2 * x.shape[1] + 2) // 3]

    return forward


@case(CHANNELS)
def zero_stuffing() -> Forward:
    conv = nn.Conv1d(4, 2, 5, padding=2)

    def forward(x: Tensor) -> Tensor:
        y = x.new_zeros(1, 4, 2 * x.shape[-1])
        y[..., ::2] = x
        return conv(y + torch.stack([x, -x], -1).flatten(2))

    return forward


@case((1, "T", 4))
def residual_quantiser() -> Forward:
    books = torch.randn(2, 12, 4)

    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        rest, codes = x.reshape(-1, 4), []
        for i in range(2):
            gap = rest.pow(2).sum(1, keepdim=True) - 2 * rest @ books[i].T + books[i].pow(2).sum(1)
            codes.append((-gap).max(-1).indices)
            rest = rest - F.embedding(codes[-1], books[i])
        return x - rest.view_as(x), torch.stack(codes)

    return forward


# The phase is kept small, since onnxruntime sums it in float32 and drifts past the tolerance.
@case((1, "T", 1), length=60)
def harmonic_source() -> Forward:
    def forward(x: Tensor) -> Tensor:
        pitch = F.interpolate(x.sigmoid().transpose(1, 2), scale_factor=4.0).transpose(1, 2)
        phase = (pitch * torch.arange(1, 4) / 500 % 1).cumsum(1)
        return (phase * 2 * math.pi).sin() * (pitch > 0.3)

    return forward
