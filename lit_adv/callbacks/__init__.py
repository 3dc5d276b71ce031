"""Lightning callbacks. Those named here work in any Trainer."""

from lit_adv.callbacks.augmentation import DoodleAugmentation
from lit_adv.callbacks.monitor import RobustnessMonitor
from lit_adv.callbacks.pictures import PictureLogger
from lit_adv.callbacks.writer import ResultWriter

__all__ = ["DoodleAugmentation", "PictureLogger", "ResultWriter", "RobustnessMonitor"]
