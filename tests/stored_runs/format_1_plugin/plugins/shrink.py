from mmcl_bench.api import Method


class Shrink(Method):
    def loss(self, step, loss):
        return loss + 0.01 * step.output.square().mean()
