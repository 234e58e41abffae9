"""Trains a small regression model with DistributedDataParallel, and resumes from a checkpoint."""

import argparse
import hashlib
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", required=True)
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()

dist.init_process_group("gloo")
torch.set_num_threads(1)
torch.manual_seed(0)
features = torch.randn(1536, 16)
dataset = TensorDataset(features, features.sin().sum(dim=1, keepdim=True))
sampler = DistributedSampler(dataset)
loader = DataLoader(dataset, batch_size=16, sampler=sampler)

# In double precision, the order in which the gradients are summed does not affect the printed result.
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)).double()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
first_epoch = 0
if os.path.exists(args.checkpoint):
    checkpoint = torch.load(args.checkpoint)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    first_epoch = checkpoint["epoch"] + 1
parallel_model = DistributedDataParallel(model)
print(f"rank {dist.get_rank()} is process {os.getpid()} and starts at epoch {first_epoch}", flush=True)

for epoch in range(first_epoch, args.epochs):
    sampler.set_epoch(epoch)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(parallel_model(inputs.double()), targets.double()).backward()
        optimizer.step()
    if dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, args.checkpoint + ".tmp")
        os.replace(args.checkpoint + ".tmp", args.checkpoint)
        print(f"finished epoch {epoch}", flush=True)

if dist.get_rank() == 0:
    weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    digest = hashlib.sha256(" ".join(f"{weight:.6f}" for weight in weights.tolist()).encode()).hexdigest()
    print(f"result {digest}", flush=True)
dist.barrier()
dist.destroy_process_group()
