"""ONNX files, through onnxruntime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lit_adv.errors import UserError, gist

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class OnnxNetwork:
    """The file's first output, for batches (count, 3, H, W). `size` is its input's height and width, if fixed."""

    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise UserError('ONNX files need onnxruntime.\nInstall it with pip install ".[onnx]".') from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Leaves the cores to the search.
        providers = [
            p for p in ("CUDAExecutionProvider", "CPUExecutionProvider") if p in onnxruntime.get_available_providers()
        ]
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # onnxruntime's errors share no class.
            raise UserError(f"{path} is missing or no valid ONNX model: {gist(error)}.\nCheck the file.") from error

        self._input, *others = self._session.get_inputs()
        shape = [side if isinstance(side, int) and side > 0 else None for side in self._input.shape]
        if others or len(shape) != 4 or 3 not in (shape[1], shape[3]) or self._input.type not in _TYPES:
            raise UserError(
                f"{path} takes {self._input.type} of shape {self._input.shape}{' and more' if others else ''}.\n"
                "Export it with one input: a batch of RGB images as floats."
            )
        self._batch, self._channels_last = shape[0], shape[1] != 3
        height, width = shape[1:3] if self._channels_last else shape[2:]
        self.size = (height, width) if height and width else None

    def __call__(self, images: Tensor) -> np.ndarray:
        array = (images.movedim(1, -1) if self._channels_last else images).cpu().numpy()
        array, batch = np.ascontiguousarray(array, _TYPES[self._input.type]), self._batch or len(images)
        scores = []
        for start in range(0, len(array), batch):
            part = array[start : start + batch]
            # A file exported for one batch size takes no other, so a short batch is filled with repeats.
            filled = part if len(part) == batch else np.resize(part, (batch, *part.shape[1:]))
            output = self._session.run(None, {self._input.name: filled})[0]
            scores.append((output[..., 0, 0] if output.shape[2:] == (1, 1) else output)[: len(part)])
        return np.concatenate(scores)
