"""Work of known character. Run as a script, it prints what it did by its own count, as JSON."""

import argparse
import json
import time

import torch

#: Kernels are queued for this long between synchronisations, so that the gaps do not show.
BATCH_S = 0.1
WARM_UP_S = 1.5
#: A starved step. Neither time is a multiple of a sampling period.
LOAD_S, TRAIN_S = 1.3, 0.9


def wait_for(device):
    if device == "cuda":
        torch.cuda.synchronize()


def product(device, dtype):
    """Like the other kernels: a call that launches it, and its FLOPs."""
    size = 8192 if device == "cuda" else 128
    left, right, out = (torch.randn(size, size, device=device, dtype=dtype) for _ in range(3))
    return lambda: torch.mm(left, right, out=out), 2 * size**3


def bf16(device):
    # Before Ampere the tensor cores take FP16 alone.
    old = device == "cuda" and torch.cuda.get_device_capability() < (8, 0)
    return product(device, torch.float16 if old else torch.bfloat16)


def fp32(device):
    torch.set_float32_matmul_precision("highest")
    return product(device, torch.float32)


def copy(device):
    # Far larger than any cache.
    size = min(2**30, torch.cuda.mem_get_info()[0] // 4) if device == "cuda" else 2**20
    source = torch.randn(size // 4096 * 1024, device=device)
    target = torch.empty_like(source)
    # `copy_` would call cudaMemcpy, which need not use the SMs.
    return lambda: torch.neg(source, out=target), 0


def tiny(device):
    values = torch.ones(65536 if device == "cuda" else 16, device=device)
    return values.neg_, 0


KERNELS = {"bf16": bf16, "fp32": fp32, "copy": copy, "tiny": tiny, "starved": bf16}


def repeat(launch, device, seconds, batch):
    """The number of launches, all of which have ended."""
    end, launches = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        for _ in range(batch):
            launch()
        wait_for(device)
        launches += batch
    return launches


def warm_up(launch, device, seconds):
    """The number of launches in a batch."""
    launch()  # loads the kernel
    wait_for(device)
    batch, end = 1, time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        launches = repeat(launch, device, BATCH_S / 2, batch)
        batch = max(1, round(BATCH_S * launches / (time.monotonic() - start)))
    return batch


class SlowBatches(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            end = time.monotonic() + LOAD_S
            while time.monotonic() < end:
                sum(range(1000))
            yield torch.zeros(1024)


def starve(launch, device, seconds, batch):
    """The launches, and the time spent waiting for the loader."""
    launches, waited_s = 0, 0.0
    asked = start = time.monotonic()
    for data in torch.utils.data.DataLoader(SlowBatches(), batch_size=None):
        waited_s += time.monotonic() - asked
        data.to(device)
        launches += repeat(launch, device, TRAIN_S, batch)
        if (asked := time.monotonic()) - start >= seconds:
            break
    return launches, waited_s


def energy_counter(index):
    """A call that gives joules, or None on a GPU that has no counter."""
    import pynvml

    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)

    def read():
        try:
            return pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1000
        except pynvml.NVMLError:
            return None

    return read


def run(name, device, seconds, joules):
    torch.zeros(1, device=device)  # even the idle GPU holds a context
    launches, flops, waited_s = 0, 0, 0.0
    if name != "idle":
        launch, flops = KERNELS[name](device)
        batch = warm_up(launch, device, min(WARM_UP_S, seconds / 4))
    start_j, start_unix_s, start = joules(), time.time(), time.monotonic()
    if name == "idle":
        time.sleep(seconds)
    elif name == "starved":
        launches, waited_s = starve(launch, device, seconds, batch)
    else:
        launches = repeat(launch, device, seconds, batch)
    elapsed_s, end_j = time.monotonic() - start, joules()
    return {
        "start_unix_s": start_unix_s,
        "seconds": elapsed_s,
        "launches": launches,
        "flops": launches * flops,
        "waited_s": waited_s,
        "energy_j": None if start_j is None or end_j is None else end_j - start_j,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*KERNELS, "idle"])
    parser.add_argument("--device", required=True, choices=["cuda", "cpu"])
    parser.add_argument("--seconds", required=True, type=float)
    parser.add_argument("--energy-of", type=int, metavar="INDEX", help="as NVML counts")
    options = parser.parse_args()
    joules = (lambda: None) if options.energy_of is None else energy_counter(options.energy_of)
    print(json.dumps({name: run(name, options.device, options.seconds, joules) for name in options.names}))


if __name__ == "__main__":
    main()
