"""A small audio encoder, trained from scratch."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.records import Array
from mmcl_bench.models.arrays import allocate_float32
from mmcl_bench.models.base import Encoder, InputSpec
from mmcl_bench.models.linear import Linear

_WINDOW_SECONDS = 0.032
_CHUNK_ITEMS, _CHUNK_SAMPLES = 512, 2**23


class SpectrogramCNN(Encoder):
    """Two convolutions over time on a log-mel spectrogram, then the maximum over time."""

    def __init__(self, spec: InputSpec, mels: PositiveInt, channels: PositiveInt, width: PositiveInt) -> None:
        super().__init__()
        self.sample_rate, self.mels, self.width = spec.sample_rate, mels, width
        self.convolutions = nn.Sequential(
            nn.Conv1d(mels, channels, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv1d(channels, channels, 5, stride=2, padding=2),
            nn.ReLU(),
        )
        self.dense = Linear(channels, width)

    def prepare(self, values: Array) -> Array:
        """Spectrograms, each standardised on its own so that loudness does not matter."""
        size = round(_WINDOW_SECONDS * self.sample_rate)
        window, filters = torch.hann_window(size), mel_filters(self.mels, size, self.sample_rate)
        spectrograms = allocate_float32((len(values), self.mels, 1 + (values.shape[1] - size % 2) // (size // 2)))
        chunk = min(_CHUNK_SAMPLES // values.shape[1] + 1, _CHUNK_ITEMS)
        for waves, place in zip(
            torch.from_numpy(values).split(chunk), torch.from_numpy(spectrograms).split(chunk), strict=True
        ):
            power = (
                torch.stft(
                    waves.float(), size, size // 2, window=window, pad_mode="constant", return_complex=True
                ).abs()
                ** 2
            )
            energy = filters @ power
            logs = (energy + 1e-6 * energy.amax((1, 2), keepdim=True) + 1e-12).log()
            place.copy_(nn.functional.layer_norm(logs, logs.shape[1:]))
        return spectrograms

    def forward(self, spectrograms: Tensor) -> Tensor:
        return self.dense(self.convolutions(spectrograms).amax(-1)).relu()


def mel_filters(count: int, window_size: int, sample_rate: int) -> Tensor:
    """Triangles evenly spaced on the mel scale, from 0 Hz to half the sample rate."""
    corners = 700 * np.expm1(np.linspace(0, np.log1p(sample_rate / 2 / 700), count + 2))
    hertz = np.fft.rfftfreq(window_size, 1 / sample_rate)
    return torch.tensor(np.array([np.interp(hertz, corners[k : k + 3], [0, 1, 0]) for k in range(count)])).float()
