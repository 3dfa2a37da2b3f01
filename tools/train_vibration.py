"""Train the demo's vibration fault detector on generated signals, and export it to ONNX.

The data is synthetic: the model shows how Pulsed is used, and says nothing about real machines.
The export is an ordinary whole-sequence one, with no streaming code.

    pip install torch onnx
    python tools/train_vibration.py vibration.onnx --sample machine.csv
"""

import argparse
import math
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

RATE = 2000
HOP = 40
CHANNELS = ("radial", "axial")
LABELS = ("healthy", "imbalance", "misalignment", "bearing")
SETTLING_STEPS = 15  # a condition cannot be told at once, so these steps after a change are not scored


def machines(conditions: Tensor) -> Tensor:
    """Return accelerations [machines, channels, samples] for labels [machines, samples].

    cmd/internal/demo/machine.go generates the same kind of signal.
    """
    count, length = conditions.shape

    def between(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1)

    def fault(label: str, low: float, high: float) -> Tensor:
        return (conditions == LABELS.index(label)) * between(low, high)

    shaft = between(20, 35)
    turns = shaft * torch.arange(length) / RATE + between(0, 1)
    once = torch.sin(2 * math.pi * turns)
    twice = torch.sin(2 * math.pi * (2 * turns + between(0, 1)))
    # A damaged bearing is struck 3.6 times a turn, and rings after each blow.
    since_blow = torch.frac(3.6 * turns) / (3.6 * shaft)
    ringing = torch.exp(-400 * since_blow) * torch.sin(2 * math.pi * between(500, 800) * since_blow)

    skew, blows = fault("misalignment", 0.3, 0.8), fault("bearing", 0.6, 1.5)
    radial = (between(0.1, 0.3) + fault("imbalance", 0.5, 1.2)) * once + skew * twice + blows * ringing
    axial = 0.05 * once + 0.7 * skew * twice + 0.3 * blows * ringing
    noise = between(0.05, 0.2).unsqueeze(1) * torch.randn(count, len(CHANNELS), length)
    return torch.stack([radial, axial], dim=1) + noise


def examples(count: int, steps: int = 100) -> tuple[Tensor, Tensor]:
    """Return machines whose condition changes once, and a label per output step, or -1 for none."""
    step = torch.arange(steps)
    change = torch.randint(steps, (count, 1))
    before, after = torch.randint(len(LABELS), (2, count, 1))
    labels = torch.where(step < change, before, after)
    settling = (before != after) & (step >= change) & (step < change + SETTLING_STEPS)
    return machines(labels.repeat_interleave(HOP, dim=1)), labels.masked_fill(settling, -1)


def causal(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    """Return a convolution that reads nothing beyond the end of its own hop."""
    padding = nn.ConstantPad1d(((kernel - 1) * dilation + 1 - stride, 0), 0.0)
    return nn.Sequential(padding, nn.Conv1d(inputs, outputs, kernel, stride, dilation=dilation), nn.ReLU())


class Detector(nn.Module):
    """Scores each condition once per hop, from the last third of a second."""

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.front = nn.Sequential(causal(len(CHANNELS), 16, 32, stride=8), causal(16, width, 5, stride=5))
        self.context = nn.ModuleList(causal(width, width, 3, dilation=d) for d in (1, 2, 4))
        self.head = nn.Conv1d(width, len(LABELS), 1)

    def forward(self, vibration: Tensor) -> Tensor:
        x = self.front(vibration)
        for layer in self.context:
            x = x + layer(x)
        logits: Tensor = self.head(x)
        return logits


def train(model: Detector, batches: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=batches)
    for _ in range(batches):
        signals, labels = examples(32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(signals), labels, ignore_index=-1).backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def accuracy(model: Detector) -> float:
    signals, labels = examples(512)
    return float((model(signals).argmax(dim=1) == labels)[labels >= 0].float().mean())


def export(model: Detector, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # this exporter is deprecated, but needs no onnxscript
        torch.onnx.export(
            nn.Sequential(model, nn.Softmax(dim=1)).eval(),
            (torch.zeros(1, len(CHANNELS), RATE),),
            str(path),
            input_names=["vibration"],
            output_names=["scores"],
            dynamic_axes={"vibration": {2: "T"}, "scores": {2: "steps"}},
            opset_version=17,
            dynamo=False,
        )


def write_sample(path: Path) -> None:
    """Write six seconds of one machine, whose bearing fails after three."""
    seconds = torch.tensor([[LABELS.index("healthy")] * 3 + [LABELS.index("bearing")] * 3])
    rows = machines(seconds.repeat_interleave(RATE, dim=1))[0].T.tolist()
    lines = [f"{i / RATE:.4f},{radial:.4f},{axial:.4f}\n" for i, (radial, axial) in enumerate(rows)]
    path.write_text(f"time_s,{','.join(CHANNELS)}\n" + "".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and export the vibration fault detector.")
    parser.add_argument("model", type=Path, help="the .onnx file to write")
    parser.add_argument("--sample", type=Path, help="also write a recording to this CSV file")
    parser.add_argument("--batches", type=int, default=800)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Detector()
    train(model, arguments.batches)
    print(f"accuracy on fresh generated signals: {accuracy(model):.1%}")
    export(model, arguments.model)
    if arguments.sample:
        write_sample(arguments.sample)


if __name__ == "__main__":
    main()
