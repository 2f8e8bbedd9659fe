"""The torch path: CUDA, Apple's MPS, and any network that OpenVINO cannot convert."""

import copy
import re
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from featurebank.errors import FeaturebankError
from featurebank.extract.runtimes import Pending, Runtime

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
NO_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED")


class TorchRuntime(Runtime):
    """Spreads each batch over one copy of the network per device."""

    def __init__(self, reader: nn.Module, devices: list[str], precision: str) -> None:
        self._lanes = [_Lane(reader, torch.device(name), DTYPES[precision]) for name in devices]
        first = self._lanes[0].device
        card = torch.cuda.get_device_name(first) if first.type == "cuda" else first.type
        self.description = f"{card}, torch {torch.__version__}, {precision}"
        self.batch_size = sum(lane.batch_size for lane in self._lanes)
        self.widths = []

    def start(self, images: np.ndarray, patches: bool = False) -> Pending:
        shares = np.array_split(images, min(len(images), len(self._lanes)))
        lanes = zip(self._lanes, shares, strict=False)
        started = [lane.start(share, patches) for lane, share in lanes]
        self.widths, self.patch_shape = self._lanes[0].widths, self._lanes[0].patch_shape
        return lambda: np.concatenate([finish() for finish in started])


class _Lane:
    def __init__(self, reader: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.cuda = device.type == "cuda"
        # Copying puts torchvision's feature extractor back in training mode.
        self.reader = copy.deepcopy(reader).to(device).eval()
        self.batch_size = 256 if self.cuda else 32
        self.widths: list[int] = []
        self.patch_shape: tuple[int, ...] = ()
        if self.cuda:
            self.reader.to(memory_format=torch.channels_last)
            if dtype == torch.float32:
                torch.backends.cudnn.allow_tf32 = False  # which has only half's precision
            self.uploads = torch.cuda.Stream(device)

    def start(self, images: np.ndarray, patches: bool) -> Pending:
        """On CUDA this returns at once, so that the next batch uploads while this one runs."""
        with torch.cuda.device(self.device) if self.cuda else nullcontext():
            features = self._run(images, self.dtype, patches).to("cpu", non_blocking=self.cuda)
            arrived = torch.cuda.current_stream().record_event() if self.cuda else None

        def finish() -> np.ndarray:
            if arrived is not None:
                arrived.synchronize()
            values = features.numpy().copy()  # the copy frees the pinned memory
            overflowed = ~np.isfinite(values).all(axis=1)
            if overflowed.any() and self.dtype != torch.float32:
                redone = self._run(images[overflowed], torch.float32, patches)
                values[overflowed] = redone.cpu().numpy()
            return values

        return finish

    @torch.inference_mode()
    def _run(self, images: np.ndarray, dtype: torch.dtype, patches: bool) -> Tensor:
        rows, done = [], 0
        while done < len(images):
            batch = images[done : done + self.batch_size]
            try:
                with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
                    blocks = self.reader(self._upload(batch))
            except RuntimeError as error:
                # Only torch's own allocator raises OutOfMemoryError; cuDNN, cuBLAS and MPS do not.
                if not (isinstance(error, torch.OutOfMemoryError) or NO_MEMORY.search(str(error))):
                    raise
                if len(batch) == 1:
                    raise FeaturebankError(
                        "The GPU has no memory left for even one image. Free it, or use --device "
                        "cpu."
                    ) from None
                self.batch_size = len(batch) // 2
                continue
            self.widths = [block.shape[1] for block in blocks if block.ndim == 2]
            self.patch_shape = tuple(blocks[-1].shape[1:]) if blocks[-1].ndim > 2 else ()
            rows.append(torch.cat([b.flatten(1) for b in blocks if b.ndim == 2 or patches], dim=1))
            done += len(batch)
        return torch.cat(rows)

    def _upload(self, batch: np.ndarray) -> Tensor:
        images = torch.from_numpy(batch)
        if not self.cuda:
            return images.to(self.device)
        with torch.cuda.stream(self.uploads):
            images = images.pin_memory().to(self.device, non_blocking=True)
        compute = torch.cuda.current_stream(self.device)
        compute.wait_stream(self.uploads)
        images.record_stream(compute)
        return images
