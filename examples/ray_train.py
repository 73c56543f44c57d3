"""Ray Data feeding Ray Train. No wrapper starts Ray's workers, so each records itself.

pip install 'ray[data,train]' torch
python ray_train.py --output profile_out
gssr analyze profile_out

On a cluster, the output folder has to be one that all nodes share.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import ray
import ray.train.torch
import torch
from torch import nn

import gssr

BATCH = 32


def featurise(rows):
    time.sleep(0.05)  # stands for tokenising
    return {"features": np.random.default_rng(int(rows["id"][0])).normal(size=(len(rows["id"]), 16)).astype("f4")}


def train(config):
    model = ray.train.torch.prepare_model(nn.Linear(16, 16))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with gssr.record(config["output"], label="ray", python=True):
        gssr.config(config)
        for batch in ray.train.get_dataset_shard("train").iter_torch_batches(batch_size=BATCH):
            loss = nn.functional.mse_loss(model(batch["features"]), batch["features"].sin())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            gssr.log(loss=loss)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=os.path.abspath, default="profile_out")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    if "RAY_ADDRESS" not in os.environ:
        # A local cluster, with a CPU slot for the data beside the workers' however few cores there are.
        slots = {"num_cpus": options.workers + 1, "num_gpus": torch.cuda.device_count()}
        ray.init("local", **slots, include_dashboard=False, object_store_memory=200 << 20)
    rows = ray.data.range(options.steps * options.workers * BATCH, override_num_blocks=10)
    use_gpu = ray.cluster_resources().get("GPU", 0) >= options.workers
    with tempfile.TemporaryDirectory(dir=".") as storage:
        ray.train.torch.TorchTrainer(
            train,
            train_loop_config=vars(options),
            scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=use_gpu),
            run_config=ray.train.RunConfig(storage_path=os.path.abspath(storage)),
            datasets={"train": rows.map_batches(featurise, batch_size=BATCH)},
        ).fit()


if __name__ == "__main__":
    main()
