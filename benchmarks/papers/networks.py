"""The networks of GAD's authors. They are pretrained here, so that the variants of one seed share a start."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from crad_models.device import seeded
from crad_models.features import Floats
from crad_models.networks import bias_free_perceptron, descend, draw

BATCH = 128


class _InBatches(nn.Sequential):
    """Convolutions are twice as fast on a batch that fits the CPU's cache as on thousands of images at once."""

    def forward(self, rows: Tensor) -> Tensor:
        whole: Callable[[Tensor], Tensor] = super().forward
        return torch.cat([whole(batch) for batch in rows.split(BATCH)])


def lenet() -> nn.Sequential:
    """An autoencoder of 28 by 28 images: the authors' bias-free LeNet, and a decoder of our own."""
    encoder = _InBatches(nn.Unflatten(1, (1, 28, 28)))
    for inputs, outputs in ((1, 16), (16, 32)):
        convolution = nn.Conv2d(inputs, outputs, 5, padding=2, bias=False)
        encoder.extend([convolution, nn.BatchNorm2d(outputs, affine=False), nn.MaxPool2d(2), nn.LeakyReLU()])
    encoder.extend([nn.Flatten(), bias_free_perceptron(32 * 7 * 7, 128, 64)])

    decoder = nn.Sequential(bias_free_perceptron(64, 128, 32 * 7 * 7), nn.Unflatten(1, (32, 7, 7)))
    for inputs, outputs in ((32, 16), (16, 1)):
        doubling = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1, bias=False)
        decoder.extend([nn.BatchNorm2d(inputs, affine=False), nn.LeakyReLU(), doubling])
    decoder.extend([nn.Flatten(), nn.Sigmoid()])
    return nn.Sequential(encoder, decoder).to(memory_format=torch.channels_last)


def perceptrons(width: int) -> nn.Sequential:
    """An autoencoder of table rows: the authors' bias-free perceptron, and its mirror."""
    return nn.Sequential(bias_free_perceptron(width, 128, 64, 32), bias_free_perceptron(32, 64, 128, width))


def pretrained(rows: Floats, steps: int, seed: int) -> nn.Module:
    """The encoder for images or table rows, by their width, after `steps` batches as an autoencoder."""
    table = torch.from_numpy(rows)
    with seeded(seed, table.device):
        autoencoder = lenet() if table.shape[1] == 28 * 28 else perceptrons(table.shape[1])
        optimiser = torch.optim.Adam(autoencoder.parameters(), 1e-4, fused=True)
        for _ in range(steps):
            batch = draw(table, BATCH)
            descend(optimiser, functional.mse_loss(autoencoder(batch), batch))
    return autoencoder[0].eval()
