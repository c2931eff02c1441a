"""The jobs' models, written as a PyTorch user would for speed.

At stride 2, "same" padding puts one more cell after the input than before it. PyTorch can do that
only by copying the input through F.pad, so these models pad by kernel // 2 on both sides instead.
The windows move by a pixel; every shape, parameter and multiplication stays, and nothing is copied.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv(channels: int, filters: int, kernel: int, stride: int = 1, bias: bool = True) -> nn.Module:
    return nn.Conv2d(channels, filters, kernel, stride, padding=kernel // 2, bias=bias)


def norm(channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels, eps=1e-3)


class BasicBlock(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(channels, filters, 3, stride),
            norm(filters),
            nn.ReLU(inplace=True),
            conv(filters, filters, 3),
            norm(filters),
        )
        self.shortcut = conv(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet34(classes: int, colors: int = 3) -> nn.Module:
    channels = 64
    layers = [
        conv(colors, channels, 7, stride=2, bias=False),
        norm(channels),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, stride=2, padding=1),
    ]
    for blocks, filters in ((3, 64), (4, 128), (6, 256), (3, 512)):
        for _ in range(blocks):
            layers.append(BasicBlock(channels, filters, stride=1 if filters == channels else 2))
            channels = filters
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    return nn.Sequential(*layers, *head)


def default(classes: int) -> nn.Module:
    return resnet34(classes, colors=1)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(conv(channels, width, 1, stride), norm(width), nn.ReLU(inplace=True)),
            *(conv(width, width, 3), norm(width), nn.ReLU(inplace=True)),
            *(conv(width, 4 * width, 1), norm(4 * width)),
        )
        self.shortcut: nn.Module = nn.Identity()
        if channels != 4 * width:
            self.shortcut = nn.Sequential(conv(channels, 4 * width, 1, stride), norm(4 * width))

    forward = BasicBlock.forward


def resnet50(classes: int) -> nn.Module:
    """Without the L2 penalty, which dptlua's side computes at every step."""
    channels = 64
    layers = [
        conv(3, channels, 7, stride=2),
        norm(channels),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, stride=2, padding=1),
    ]
    for blocks, width in ((3, 64), (4, 128), (6, 256), (3, 512)):
        for index in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if index == 0 and width > 64 else 1))
            channels = 4 * width
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    return nn.Sequential(*layers, *head)


def plain_cnn(widths: list[int], padding: int, side: int, classes: int, rate: float) -> nn.Module:
    layers: list[nn.Module] = []
    for channels, filters in zip([3, *widths], widths):
        convolution = nn.Conv2d(channels, filters, 3, padding=padding)
        layers += [convolution, nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    hidden = [nn.Flatten(), nn.Linear(side * side * widths[-1], 128), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, *hidden, nn.Dropout(rate), nn.Linear(128, classes))


def cnn(classes: int) -> nn.Module:
    """For 32 px."""
    return plain_cnn([16, 32, 64], padding=1, side=4, classes=classes, rate=0)


def cnn5(classes: int) -> nn.Module:
    """For 299 px."""
    return plain_cnn([16, 32, 32, 64, 128], padding=0, side=7, classes=classes, rate=0.3)


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width, 1e-6), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, 1e-6),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.output(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class VisionTransformer(nn.Module):
    def __init__(self, classes: int, size: int, patch: int, width: int, depth: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1 + (size // patch) ** 2, width))
        self.blocks = nn.Sequential(*(TransformerBlock(width, width // 64) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width, 1e-6), nn.Linear(width, classes))

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.blocks(x)[:, 0])


def vit_b16(classes: int) -> nn.Module:
    """For 224 px alone, since the number of its parameters depends on the size."""
    return VisionTransformer(classes, size=224, patch=16, width=768, depth=12)
