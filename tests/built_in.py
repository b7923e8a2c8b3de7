"""The built-in methods that run without pretrained weights; tests/pretrained has the others."""

from pkgutil import resolve_name

from omegaconf import OmegaConf

from mmcl_bench.audit.setup import short_stages
from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose

CLASSES = {name: resolve_name(OmegaConf.load(path)._target_) for name, path in choices("method").items()}
FROM_SCRATCH = [name for name, cls in CLASSES.items() if cls.needs.backbone not in ("pretrained", "dual encoder")]
CLASSIFYING = [name for name in FROM_SCRATCH if "classify" in (CLASSES[name].needs.objectives or ["classify"])]
TRAINED = [name for name in CLASSIFYING if name not in ("zero_shot", "ncm")]


def briefly(method):
    """Overrides that choose the method, with its extra stages cut short."""
    return [f"method={method}", *short_stages(compose([f"method={method}"]))]
