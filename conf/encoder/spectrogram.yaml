# Audio: two convolutions on a log-mel spectrogram, from scratch
_target_: mmcl_bench.models.audio.SpectrogramCNN
mels: 40
channels: 64
width: 128
