"""The dense FP16/BF16 tensor rate of GPU models, from their datasheets."""

import re

#: TFLOP/s without sparsity. The first pattern that matches the name wins; None is a variant whose rate is not known.
_PEAKS = {
    r"\bH[12]00 NVL\b": None,
    r"\bH100 PCIe\b": 756.0,
    r"\b(H100|H200|GH200)\b": 989.0,
    r"\bGB200\b": 2500.0,
    r"\bB200\b": 2250.0,
    r"\bA100\b": 312.0,
    r"\bL40S\b": 362.0,
    r"\bV100-PCIE\b": 112.0,
    r"\bV100-SXM2\b": 125.0,
}


def peak_tflops(name: str) -> float | None:
    return next((peak for pattern, peak in _PEAKS.items() if re.search(pattern, name, re.IGNORECASE)), None)
