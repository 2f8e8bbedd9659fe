"""The torch path: CUDA, Apple's MPS, and any network that OpenVINO cannot convert."""

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from featurebank.compute.devices import cores, is_out_of_memory
from featurebank.errors import FeaturebankError, first_line, log
from featurebank.extract.runtimes import Outputs, Pending, Runtime

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
CRAMPED_SECONDS = 60  # then a full batch is tried again: the other job may have ended


class TorchRuntime(Runtime):
    """Spreads each batch over one copy of the network per device. A full one drops out."""

    def __init__(
        self,
        reader: nn.Module,
        devices: list[str],
        precision: str,
        size: int,
        threads: int | None = None,
    ) -> None:
        self._threads = threads or cores()
        self._lanes: list[_Lane] = []
        for name in devices:
            try:
                self._lanes.append(_Lane(reader, torch.device(name), DTYPES[precision], size))
            except RuntimeError as error:
                _give_up(name, error, others=bool(self._lanes) or name != devices[-1])
        first = self._lanes[0].device
        card = torch.cuda.get_device_name(first) if first.type == "cuda" else first.type
        self.description = f"{card}, torch {torch.__version__}, {precision}"
        self.batch_size = sum(lane.batch_size for lane in self._lanes)
        self.widths, self.resizes = [], first.type == "cuda"

    def start(self, images: Sequence[np.ndarray], patches: bool = False) -> Pending:
        started, done, lanes = [], 0, self._lanes[: len(images)]
        while done < len(images):
            lane = (lanes := lanes or self._lanes[:1]).pop(0)
            share = images[done : done + -(-(len(images) - done) // (len(lanes) + 1))]
            try:
                with _at_most(self._threads):
                    started.append(lane.start(share, patches))
            except RuntimeError as error:
                _give_up(str(lane.device), error, others=len(self._lanes) > 1)
                self._lanes.remove(lane)
                continue
            done += len(share)
            self.widths, self.patch_shape = lane.widths, lane.patch_shape

        def finish() -> Outputs:
            rows, kept = zip(*(end() for end in started), strict=True)
            return Outputs(np.vstack(rows), list(chain(*kept)))

        return finish


@contextmanager
def _at_most(threads: int) -> Iterator[None]:
    """The setting belongs to the user's whole program."""
    torch.set_num_threads(min(threads, usual := torch.get_num_threads()))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def _give_up(device: str, error: RuntimeError, others: bool) -> None:
    if not is_out_of_memory(error):
        raise error
    if not others:
        raise FeaturebankError(
            f"The GPU has no memory left for even one image ({first_line(error)}). Free it, or "
            "use --device cpu."
        ) from None
    log.warning("Going on without %s, which has no memory left.", device)


class _Lane:
    def __init__(
        self, reader: nn.Module, device: torch.device, dtype: torch.dtype, size: int
    ) -> None:
        self.device, self.dtype, self.size = device, dtype, size
        self.cuda = device.type == "cuda"
        # Copying puts torchvision's feature extractor back in training mode.
        self.reader = copy.deepcopy(reader).to(device).eval()
        self.batch_size = 256 if self.cuda else 32
        self._fitting, self._cramped_until = self.batch_size, 0.0
        self.widths: list[int] = []
        self.patch_shape: tuple[int, ...] = ()
        if self.cuda:
            if not reader.is_users:
                self.reader.to(memory_format=torch.channels_last)
            if dtype == torch.float32:
                torch.backends.cudnn.allow_tf32 = False  # which has only half's precision
            self.uploads = torch.cuda.Stream(device)

    def start(self, images: Sequence[np.ndarray], patches: bool) -> Pending:
        """On CUDA this returns at once, so that the next batch uploads while this one runs."""
        with torch.cuda.device(self.device) if self.cuda else nullcontext():
            made = self._run(images, self.dtype, patches)
            made = [each.to("cpu", non_blocking=self.cuda) for each in made]
            arrived = torch.cuda.current_stream().record_event() if self.cuda else None

        def finish() -> Outputs:
            if arrived is not None:
                arrived.synchronize()
            arrays = [each.numpy().copy() for each in made]  # the copy frees the pinned memory
            numbers = [each.reshape(len(images), -1) for each in arrays if each.dtype != np.uint8]
            overflowed = ~np.all([np.isfinite(each).all(axis=1) for each in numbers], axis=0)
            if overflowed.any() and self.dtype != torch.float32:
                again = [images[n] for n in np.flatnonzero(overflowed).tolist()]
                try:
                    exact = self._run(again, torch.float32, patches)
                except RuntimeError as error:
                    _give_up(str(self.device), error, others=False)
                for array, each in zip(arrays, exact, strict=True):
                    array[overflowed] = each.cpu().numpy()
            return Outputs(arrays[0], list(zip(*arrays[1:], strict=True)))

        return finish

    @torch.inference_mode()
    def _run(self, images: Sequence[np.ndarray], dtype: torch.dtype, patches: bool) -> list[Tensor]:
        """The rows, and then the patches' codes and scales if they are wanted."""
        if time.monotonic() > self._cramped_until:
            self._fitting = self.batch_size
        made, done = [], 0
        while done < len(images):
            batch = images[done : done + self._fitting]
            try:
                squares = self._squares(batch)
                with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
                    blocks = self.reader(squares)
                rows = torch.cat([block for block in blocks if block.ndim == 2], dim=1)
                made.append((rows, *_rounded(blocks[-1].flatten(1, 2))) if patches else (rows,))
            except RuntimeError as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self._fitting = len(batch) // 2
                self._cramped_until = time.monotonic() + CRAMPED_SECONDS
                continue
            self.widths = [block.shape[1] for block in blocks if block.ndim == 2]
            self.patch_shape = tuple(blocks[-1].shape[1:]) if blocks[-1].ndim > 2 else ()
            done += len(batch)
        return [torch.cat(alike) for alike in zip(*made, strict=True)]

    def _squares(self, batch: Sequence[np.ndarray]) -> Tensor:
        """On the device, as (n, size, size, 3). Images of one shape go there together."""
        order = sorted(range(len(batch)), key=lambda number: batch[number].shape)
        groups = groupby((batch[number] for number in order), np.shape)
        squares = torch.cat([resized(self._upload(list(alike)), self.size) for _, alike in groups])
        return squares[self._upload([np.argsort(order)])[0]]

    def _upload(self, alike: list[np.ndarray]) -> Tensor:
        kind = getattr(torch, alike[0].dtype.name)
        images = torch.empty(len(alike), *alike[0].shape, dtype=kind, pin_memory=self.cuda)
        np.stack(alike, out=images.numpy())
        if not self.cuda:
            return images.to(self.device)
        with torch.cuda.stream(self.uploads):
            images = images.to(self.device, non_blocking=True)
        compute = torch.cuda.current_stream(self.device)
        compute.wait_stream(self.uploads)
        images.record_stream(compute)
        return images


def _rounded(patches: Tensor) -> tuple[Tensor, Tensor]:
    """`bank.parts.rounded` for a batch. On the device, it leaves a quarter as much to fetch."""
    low, high = patches.aminmax(dim=1, keepdim=True)
    step = (high - low) / 255
    codes = (patches - low).div_(step.where(step > 0, 1)).round_().clamp_(0, 255)
    return codes.byte().contiguous(), torch.cat([low, step], dim=1)


def resized(images: Tensor, size: int) -> Tensor:
    """To (n, size, size, 3), as Pillow does it: across and then down, rounding each time."""
    images = images if images.ndim == 4 else images[..., None]
    if images.shape[1:3] == (size, size):
        return images.expand(-1, -1, -1, 3)
    x = images.permute(0, 3, 1, 2).float()
    for shape in ((x.shape[2], size), (size, size)):
        x = (
            F.interpolate(x, shape, mode="bicubic", antialias=True)
            .add_(0.5)
            .floor_()
            .clamp_(0, 255)
        )
    return x.permute(0, 2, 3, 1).byte().expand(-1, -1, -1, 3)
