"""Data-parallel training that resumes from its checkpoint, and saves one when berth gives notice of an eviction."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from train import EVICT_AT, say_saved

CHECKPOINT = Path(os.environ.get("CHECKPOINT_FILE", "/checkpoints/ddp.pt"))
STEPS = int(os.environ.get("STEPS", "3000"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.1"))  # As slow as a real model would be.
SAVE_EVERY = 50


def batch(step, rank, device):
    """It depends on the step alone, so a run that resumes sees the same data as one that never stopped."""
    x = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * 1000 + rank)).to(device)
    return x, x.sin().sum(dim=1, keepdim=True)


def save(step, model, optimizer):
    """Returns on every rank once it is written. A kill at any moment leaves the old checkpoint or the new one."""
    if dist.get_rank() == 0:
        draft = CHECKPOINT.with_suffix(".draft")
        with draft.open("wb") as file:
            torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(CHECKPOINT)
    dist.barrier()


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # The plugin has set MASTER_ADDR, MASTER_PORT, WORLD_SIZE and RANK.
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    done = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    print(f"starting at step {done}", flush=True)

    answered = ""
    for step in range(done + 1, STEPS + 1):
        x, y = batch(step, dist.get_rank(), device)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(parallel(x), y).backward()
        optimizer.step()
        time.sleep(STEP_SECONDS)
        # Each kubelet updates its file in its own time, and all ranks must save at the same step.
        due = EVICT_AT.read_text().strip()
        warned = torch.tensor(int(due not in ("", answered)), device=device)
        dist.all_reduce(warned)
        if warned or step % SAVE_EVERY == 0:
            save(step, model, optimizer)
            print(f"saved step {step}{' on notice' if warned else ''}", flush=True)
        if due not in ("", answered):
            answered = due
            try:
                say_saved()
            except OSError as error:
                print(f"could not tell berth, which waits until {due}: {error}", flush=True)

    x, y = batch(0, 0, device)
    print(f"done, with loss {torch.nn.functional.mse_loss(model(x), y).item():.9f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
