"""Training that stops for each checkpoint, and tells gssr its settings, losses and phases.

gssr profile --python -- python slow_checkpoint.py
"""

import argparse
import tempfile
import time

import torch
from torch import nn

import gssr


@gssr.phase("checkpoint")
def save(model):
    with tempfile.TemporaryFile() as file:
        torch.save(model.state_dict(), file)
        time.sleep(1.5)  # stands for a busy file system


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--steps-per-epoch", type=int, default=200)
    parser.add_argument("--learning-rate", type=float, default=0.01)
    options = parser.parse_args()
    gssr.config(options)

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.learning_rate)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    for _ in range(options.epochs):
        with gssr.phase("train"):
            for _ in range(options.steps_per_epoch):
                batch = torch.randn(128, 256, device=device)
                loss = nn.functional.mse_loss(model(batch), batch.sin())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                gssr.step()
                gssr.log(loss=loss, learning_rate=schedule.get_last_lr()[0])
        schedule.step()
        save(model)
        print(f"loss {loss.item()}")


if __name__ == "__main__":
    main()
