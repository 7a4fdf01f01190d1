"""The best safe number format for a device."""

import torch

PRECISIONS = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_cpu_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()


def best_precision(device: torch.device) -> str:
    """bf16 where the hardware has it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    if device.type == "cpu" and has_cpu_bf16():
        return "bf16-mixed"
    return "32-true"
