"""Unpaired reference images and texts, with the embeddings that the original model gave them."""

from functools import cached_property, reduce
from operator import add

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.data.transfer import sent
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Context


class Reference(nn.Module):
    """The data is never augmented, so the embeddings are computed once and no copy of the model is kept."""

    images: Tensor
    texts: Tensor
    rows: Tensor  # where each image is, in the data sets laid end to end

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        if not names:
            raise _lacks("image")
        self.names = names

    @torch.no_grad()
    def embed(self, context: Context) -> None:
        found = (*self._embedded(context, "image"), self._embedded(context, "text")[1])
        for name, tensor in zip(("rows", "images", "texts"), found, strict=True):
            self.register_buffer(name, tensor)

    def draw(self, context: Context) -> tuple[Batch, Tensor]:
        """A batch of different images, and their original embeddings."""
        chosen = torch.randperm(len(self.images))[: context.batch_size]
        return self._samples(context).take(self._rows_on_host[chosen]), self.images[sent(chosen, self.images.device)]

    @cached_property
    def _rows_on_host(self) -> Tensor:
        return self.rows.cpu()

    def _samples(self, context: Context) -> Samples:
        return reduce(add, (context.auxiliary[name] for name in self.names))

    def _embedded(self, context: Context, modality: str) -> tuple[Tensor, Tensor]:
        """Rows and embeddings. An item that neighbouring rows share, as captions do their image, counts once."""
        rows, embeddings, previous = [], [], None
        for number, batch in enumerate(self._samples(context).chunks(context.batch_size)):
            if modality not in batch.inputs:
                continue
            items = batch.inputs[modality].flatten(1)
            is_new = (items != items.roll(1, 0)).any(1)
            is_new[0] = previous is None or not items[0].equal(previous)
            previous = items[-1]
            if len(new := (is_new & batch.present.get(modality, True)).nonzero()[:, 0]):
                rows.append(new + number * context.batch_size)
                embeddings.append(context.model.embed(batch.take(new), modality))
        if not rows:
            raise _lacks(modality)
        return torch.cat(rows), torch.cat(embeddings)


def _lacks(modality: str) -> UserError:
    return UserError(
        f"method.reference has no {modality}. Its data sets must between them have images and texts, as flickr8k has."
    )
