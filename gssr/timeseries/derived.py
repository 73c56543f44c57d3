"""How each derived metric of the catalogue follows from a GPU's readings, sample by sample."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from gssr.metrics import DERIVED_METRICS, MFU, THROTTLE_BITS
from gssr.store.runfile import Device
from gssr.timeseries.peaks import peak_of
from gssr.timeseries.track import Floats


def _throttled(bits: int, device: Device, mask: Floats) -> Floats:
    if not (mask > 0).any():
        return mask.copy()
    is_set = np.fmax(mask, 0).astype(np.int32) & bits > 0
    return np.where(np.isnan(mask), mask, is_set)


def _mfu(device: Device, tensor_active: Floats, clock_mhz: Floats) -> Floats:
    """A datasheet's peak assumes the rated clock, which can lie below the top clock."""
    peak = peak_of(device.name)
    rated_mhz = peak.rated_clock_mhz if peak and peak.rated_clock_mhz else device.max_sm_clock_mhz
    return np.asarray(np.minimum(tensor_active * clock_mhz / rated_mhz, 1.0))


#: Each takes the GPU, and then the columns that its row of the catalogue names as inputs.
_FUNCTIONS: dict[str, Callable[..., Floats]] = {
    **{cause: partial(_throttled, bits) for cause, bits in THROTTLE_BITS.items()},
    MFU: _mfu,
}


def derive(name: str, columns: Mapping[str, Floats], device: Device) -> Floats:
    """NaN where an input is missing."""
    inputs = [columns[source] for source in DERIVED_METRICS[name].inputs]
    return _FUNCTIONS[name](device, *inputs)
