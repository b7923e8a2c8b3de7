"""Dense generative models of a SampleSpace."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.methods.base import Step, Update
from mmcl_bench.methods.shared.space import SampleSpace
from mmcl_bench.models.linear import Linear

Examples = Callable[[Step], tuple[Tensor, Tensor]]  # a step's vectors to imitate, and weights that add up to 1

adversarial_adam = partial(torch.optim.Adam, lr=1e-3, betas=(0.5, 0.9), fused=True)
_relu = partial(nn.ReLU, inplace=True)


def noise(*shape: int, device: torch.device) -> Tensor:
    return compute_on_host(partial(torch.randn, shape), device)  # from the CPU, so that devices agree


def dense(widths: Sequence[int], activation: Callable[[], nn.Module] = _relu) -> nn.Sequential:
    layers = [layer for inputs, outputs in pairwise(widths) for layer in (Linear(inputs, outputs), activation())]
    return nn.Sequential(*layers[:-1])


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """(‖∇ critic‖ − 1)² at a random point between each pair (Gulrajani et al., 2017, arXiv:1704.00028)."""
    between = real.lerp(fake, compute_on_host(partial(torch.rand, len(real), 1), real.device)).requires_grad_()
    [slope] = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).square()


class Decoder(nn.Module):
    def __init__(self, space: SampleSpace, latents: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.latents, self.layers = latents, dense([latents, *hidden, space.width])

    def sample(self, count: int, space: SampleSpace) -> Tensor:
        return space.squash(self.layers(noise(count, self.latents, device=next(self.parameters()).device)))


class VAE(nn.Module):
    """Kingma and Welling (2014), arXiv:1312.6114."""

    def __init__(self, space: SampleSpace, latents: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.space, self.decoder = space, Decoder(space, latents, hidden)
        self.encoder = dense([space.width, *reversed(hidden), 2 * latents])

    def updates(self, examples: Examples) -> list[Update]:
        def negative_elbo(step: Step) -> Tensor:
            vectors, weights = examples(step)
            mean, log_variance = self.encoder(vectors).float().chunk(2, dim=1)
            latents = mean + (log_variance / 2).exp() * noise(*mean.shape, device=mean.device)
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
            mismatch = self.space.mismatch(self.decoder.layers(latents), vectors)
            return (weights * (mismatch + divergence)).sum() / self.space.width

        return [Update("generator", self, negative_elbo, partial(torch.optim.Adam, lr=1e-3, fused=True))]


class GAN(nn.Module):
    """A Wasserstein GAN with a gradient penalty."""

    def __init__(self, space: SampleSpace, latents: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.space, self.decoder = space, Decoder(space, latents, hidden)
        self.critic = dense([space.width, *reversed(hidden), 1], partial(nn.LeakyReLU, 0.2))

    def updates(self, examples: Examples) -> list[Update]:
        def critic_loss(step: Step) -> Tensor:
            real, weights = examples(step)
            step.output = self.decoder.sample(len(real), self.space)
            fake = step.output.detach()
            of_real, of_fake = self.critic(torch.cat([real, fake]))[:, 0].chunk(2)
            return (weights * (of_fake - of_real + 10 * gradient_penalty(self.critic, real, fake))).sum()

        return [
            Update("critic", self.critic, critic_loss, adversarial_adam),
            Update("generator", self.decoder, lambda step: -self.critic(step.output).mean(), adversarial_adam),
        ]
