"""Whether PyTorch can really use a GPU.

Ray counts any card, Apple's too, and `torch.cuda.is_available` also says yes to one that this build has no
kernels for. Only a computation on it tells.
"""

import warnings

import torch

# NVIDIA's oldest driver for each major version of CUDA.
DRIVERS = {"12": "525 or later", "13": "580 or later"}
BUSY = "other work fills it"


def gpu_fault(index: int = 0) -> str:
    """Why PyTorch cannot compute on this GPU, or "" if it can. `BUSY` may pass, and no other fault does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=f"cuda:{index}").item()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        if "out of memory" in cause or "busy" in cause:
            return BUSY
        if not (cuda := torch.version.cuda):
            return f"{cause}. It needs an NVIDIA GPU, and a build of PyTorch for CUDA"
        driver = DRIVERS.get(cuda.partition(".")[0], f"for CUDA {cuda}")
        return f"{cause}. This build needs NVIDIA's driver {driver}, and a GPU that it was compiled for"
    return ""


def lasting_fault() -> str:
    """The first fault of any of this machine's GPUs that will not pass, or ""."""
    faults = map(gpu_fault, range(max(1, torch.cuda.device_count())))
    return next((fault for fault in faults if fault not in ("", BUSY)), "")


def best_device() -> str:
    """The device for work in this process, which no cluster has placed."""
    return "cpu" if gpu_fault() else "cuda"
