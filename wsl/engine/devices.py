"""Where work runs: the device, its precision, and the CPU's threads."""

import torch

from wsl.core.errors import WslError, check_choice

CPU = torch.device("cpu")


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the CUDA GPU when there is one. Asking for an absent GPU is an error."""
    check_choice("device", name, ("auto", "cpu", "cuda", "mps"))
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not getattr(torch, name).is_available():
        raise WslError(
            f"device={name}, but PyTorch sees no GPU. Fix the driver, or use device=cpu."
        )
    if name == "cuda":
        return torch.device(name, torch.cuda.current_device())  # other threads have their own
    return torch.device(name)


def device_name(device: torch.device) -> str:
    return (
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
    )


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 where the hardware computes it natively, and float32 elsewhere."""
    check_choice("precision", precision, ("auto", "bf16", "fp32"))
    if precision != "auto":
        half = precision == "bf16"
    elif device.type == "cuda":
        half = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        half = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if half else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Mixed precision if `dtype` is bfloat16. Each thread must enter it for itself."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
