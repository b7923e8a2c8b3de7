"""The baselines that other methods are measured against."""

from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Needs, Phase
from mmcl_bench.methods.shared.class_means import ClassMeans


class Finetune(Method):
    """No protection against forgetting."""

    distributed = True
    capturable = True
    known_in_cil = "fine-tuning is the lower bound, and is expected to keep little but the last task"


class Joint(Method):
    """At each task, goes on training on all data so far."""

    distributed = True
    capturable = True
    reads_all_data = True

    def training_samples(self, samples: Samples) -> Samples:
        return samples  # overridden to claim the hook: no other method may add to all the data


class ZeroShot(Method):
    """The pretrained model, untouched."""

    distributed = True
    reads_training_data = False
    learns_single_class_tasks = True

    def phases(self, samples: Samples) -> list[Phase]:
        return []


class NearestClassMean(Method, ClassMeans):
    """The cosine to each class's mean of normalised frozen features. Nothing is trained."""

    needs = Needs(objectives=("classify",), frozen_backbone=True)
    distributed = True
    learns_single_class_tasks = True

    def phases(self, samples: Samples) -> list[Phase]:
        return []

    def end_task(self, samples: Samples) -> None:
        self.add(samples, self.context)

    def predict(self, batch: Batch) -> Tensor:
        return self.cosines(self.model.features(batch))
