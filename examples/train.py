"""A small data-parallel training job that runs on GPUs or, without any, on CPUs.

srun -N2 --ntasks-per-node=4 --gpus-per-node=4 gssr profile -- python train.py
srun -N2 --gpus-per-node=4 gssr profile -- torchrun --nproc-per-node=4 ... train.py

Several ranks find each other through MASTER_ADDR and MASTER_PORT, as in job.sbatch.
Without those, each rank trains by itself.
"""

import argparse
import os

import torch
from torch import distributed, nn


def from_environment(*names, default):
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--width", type=int, default=4096 if torch.cuda.is_available() else 128)
    options = parser.parse_args()

    rank = from_environment("RANK", "SLURM_PROCID", default=0)
    size = from_environment("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", default=1)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        local_rank = from_environment("LOCAL_RANK", "SLURM_LOCALID", default=0)
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)

    torch.manual_seed(0)
    width = options.width
    model = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)).to(device)
    if size > 1 and "MASTER_ADDR" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", rank=rank, world_size=size)
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    torch.manual_seed(rank)
    for step in range(1, options.steps + 1):
        batch = torch.randn(width, width, device=device)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = nn.functional.mse_loss(model(batch), batch.sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step % 100 == 0 or step == options.steps):
            print(f"step {step}: loss {loss.item():.4f}", flush=True)

    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
