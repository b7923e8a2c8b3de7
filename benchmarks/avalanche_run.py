"""The benchmark's work in Avalanche, written as its tutorials do. It runs in Avalanche's own environment.

Class-incremental, five tasks in natural order, Adam, batch 128, every test set scored after every task.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.models import SimpleMLP
from avalanche.models.slim_resnet18 import BasicBlock, ResNet
from avalanche.training import DER, EWC, LwF, Naive, Replay, SynapticIntelligence
from avalanche.training.plugins import EvaluationPlugin
from PIL import Image
from torch.utils.data import Dataset, TensorDataset
from torchvision import transforms

# Avalanche's penalty is λ Σ F (θ − θ*)², without the half.
STRATEGIES: dict[str, tuple[Any, dict[str, float]]] = {
    "finetune": (Naive, {}),
    "er": (Replay, {"mem_size": 1000}),
    "derpp": (DER, {"mem_size": 1000, "alpha": 0.2, "beta": 0.5}),
    "lwf": (LwF, {"alpha": 1, "temperature": 2}),
    "ewc": (EWC, {"ewc_lambda": 5000}),
    "si": (SynapticIntelligence, {"si_lambda": 30, "eps": 0.1}),
}


class Pictures(Dataset[tuple[Image.Image, int]]):
    """Hands out PIL images from an array, as torchvision's FashionMNIST and CIFAR10 do."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.targets = np.ascontiguousarray(images.transpose(0, 2, 3, 1).squeeze()), labels.tolist()

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return Image.fromarray(self.images[index]), self.targets[index]


def tensors(images: np.ndarray, labels: np.ndarray) -> TensorDataset:
    dataset: Any = TensorDataset(torch.from_numpy(images) / 255, torch.from_numpy(labels))
    dataset.targets = labels.tolist()
    return dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the arrays that benchmarks/peers.py writes")
    parser.add_argument("method", choices=STRATEGIES)
    parser.add_argument("--backbone", choices=("mlp", "resnet18"), default="mlp")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sgd", type=float, help="plain SGD at this learning rate, in place of Adam")
    parser.add_argument("--memory-size", type=int)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--tensors", action="store_true", help="convert the images once, and use no transform")
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)  # as ours does; without it, Adam slows down as it goes

    arrays, wrap = np.load(arguments.data), tensors if arguments.tensors else Pictures
    train, test = (wrap(arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test"))
    if arguments.backbone == "mlp":
        model = SimpleMLP(hidden_size=400, hidden_layers=2, drop_rate=0)
        for_training = for_scoring = None if arguments.tensors else transforms.ToTensor()
    else:
        model = ResNet(BasicBlock, [2, 2, 2, 2], 10, 64)
        for_scoring = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
        for_training = transforms.Compose(
            [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), for_scoring]
        )
    benchmark = nc_benchmark(
        train, test, 5, task_labels=False, shuffle=False, train_transform=for_training, eval_transform=for_scoring
    )
    kind, options = STRATEGIES[arguments.method]
    if arguments.memory_size:
        options = options | {"mem_size": arguments.memory_size}
    parameters = model.parameters()
    strategy = kind(
        model=model,
        optimizer=torch.optim.SGD(parameters, arguments.sgd) if arguments.sgd else torch.optim.Adam(parameters, 1e-3),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=arguments.batch_size,
        train_epochs=arguments.epochs,
        eval_mb_size=512,
        device="cuda" if torch.cuda.is_available() else "cpu",
        evaluator=EvaluationPlugin(accuracy_metrics(experience=True, stream=True), loggers=[]),
        **options,
    )
    for experience in benchmark.train_stream:
        strategy.train(experience, num_workers=arguments.workers)
        scores = strategy.eval(benchmark.test_stream, num_workers=arguments.workers)
    print(f"accuracy {scores['Top1_Acc_Stream/eval_phase/test_stream/Task000']:.4f}")


if __name__ == "__main__":
    main()
