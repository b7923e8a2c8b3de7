"""The benchmark's training in plain PyTorch, with no framework, record or checkpoint: the yardstick for overhead."""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BATCH, MEMORY_PER_TASK, EWC_STRENGTH = 128, 200, 100


def exact_fisher(net: nn.Sequential, images: Tensor, classes: int) -> list[Tensor]:
    """A dense layer's squared gradient for one sample is (gradient at its output)² ⊗ (input)²."""
    fisher = [torch.zeros_like(parameter) for parameter in net.parameters()]
    for chunk in images.split(2048):
        x, inputs, outputs = chunk / 255, [], []
        for layer in net:
            before, x = x, layer(x)
            if isinstance(layer, nn.Linear):
                inputs.append(before.detach())
                outputs.append(x)
        log_p, squares = x[:, :classes].log_softmax(1), [torch.zeros_like(output) for output in outputs]
        for label in range(classes):
            gradients = torch.autograd.grad(log_p[:, label].sum(), outputs, retain_graph=True)
            for total, gradient in zip(squares, gradients, strict=True):
                total += log_p[:, label, None].detach().exp() * gradient**2
        for weight, bias, seen, total in zip(fisher[::2], fisher[1::2], inputs, squares, strict=True):
            weight += total.T @ seen**2 / len(images)
            bias += total.sum(0) / len(images)
    return fisher


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the arrays that benchmarks/peers.py writes")
    parser.add_argument("method", choices=("finetune", "er", "lwf", "ewc"))
    parser.add_argument("--epochs", type=int, default=4)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    method, arrays = arguments.method, np.load(arguments.data)
    images, test_images = (torch.from_numpy(arrays[f"{split}_images"]).flatten(1) for split in ("train", "test"))
    labels, test_labels = (torch.from_numpy(arrays[f"{split}_labels"]) for split in ("train", "test"))

    net = nn.Sequential(nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, 10))
    parameters = list(net.parameters())
    optimizer = torch.optim.Adam(parameters, 1e-3, fused=True)
    importances, pulls = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    memory = torch.empty(0, dtype=torch.long)
    for task in range(5):
        rows, seen, teacher = torch.where(labels // 2 == task)[0], 2 * task + 2, copy.deepcopy(net)
        for _ in range(arguments.epochs):
            for batch in rows[torch.randperm(len(rows))].split(BATCH):
                if method == "er" and task:
                    batch = torch.cat([batch, memory[torch.randint(len(memory), (BATCH,))]])
                x = images[batch] / 255
                logits = net(x)[:, :seen]
                loss = F.cross_entropy(logits, labels[batch])
                if method == "lwf" and task:
                    with torch.no_grad():
                        target = (teacher(x)[:, : seen - 2] / 2).softmax(1)
                    loss = loss + F.cross_entropy(logits[:, :-2] / 2, target)
                optimizer.zero_grad()
                loss.backward()
                if method == "ewc" and task:
                    for parameter, importance, pull in zip(parameters, importances, pulls, strict=True):
                        assert parameter.grad is not None
                        parameter.grad.addcmul_(importance, parameter.data, value=EWC_STRENGTH)
                        parameter.grad.sub_(pull, alpha=EWC_STRENGTH)
                optimizer.step()
        memory = torch.cat([memory, rows[torch.randperm(len(rows))[:MEMORY_PER_TASK]]])
        if method == "ewc":
            fisher = exact_fisher(net, images[rows], seen)
            for parameter, importance, pull, new in zip(parameters, importances, pulls, fisher, strict=True):
                importance += new
                pull += new * parameter.data
        with torch.no_grad():
            hits = net(test_images / 255)[:, :seen].argmax(1) == test_labels
    print(f"accuracy {hits.float().mean():.4f}")


if __name__ == "__main__":
    main()
