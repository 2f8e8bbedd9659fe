"""timm in eager fp32, with a DataLoader and batches of 32.

    python -m benchmarks.baselines.extract DATA TIMM_NAME OUT.npy [WEIGHTS]

On a GPU it uses autocast, batch 256 and pinned memory.
"""

import os
import sys

import numpy as np
import timm
import torch
from torchvision import datasets, transforms


def main(data, name, output, weights=None):
    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    settings = {"img_size": 224} if "dinov2" in name else {}
    if weights:
        settings["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    model = timm.create_model(name, pretrained=True, num_classes=0, **settings).eval().to(device)
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
        ]
    )
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(data, prepare),
        batch_size=256 if gpu else 32,
        num_workers=os.cpu_count(),
        pin_memory=gpu,
    )
    with torch.inference_mode(), torch.autocast(device, enabled=gpu):
        rows = [model(images.to(device, non_blocking=True)).float() for images, _ in loader]
    np.save(output, torch.cat(rows).cpu().numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
