"""The Gaussian sums on a GPU, against PyKeOps and chunked PyTorch in single precision."""

from harness import duration, header, installed, row, simulate, timed

import numpy as np
from numba import cuda

from probsurf import BetaKernelProcess
from probsurf.data.metric import Metric
from probsurf.sums import KernelSums, Own, Placement
from probsurf.sums.kernels import GAUSSIAN, Kernel


def keops(x, columns):
    from pykeops.torch import LazyTensor

    return (-((LazyTensor(x[:, None]) - LazyTensor(x[None])) ** 2).sum(-1)).exp() @ columns


def chunked_torch(x, columns):
    import torch

    return torch.cat([torch.cdist(rows, x).square_().neg_().exp_() @ columns for rows in x.split(2048)])


def peer_seconds(peer, *arrays):
    import torch

    tensors = [torch.tensor(array, dtype=torch.float32, device="cuda") for array in arrays]
    return timed(lambda: peer(*tensors).cpu())[0]


if __name__ == "__main__" and not cuda.is_available():
    print("(There is no GPU, so its figures are left out.)")
elif __name__ == "__main__":
    peers = [installed("torch") and installed("pykeops") and keops, installed("torch") and chunked_torch]
    header("A million rows", "probsurf", "Pairs a second", "PyKeOps", "PyTorch")
    for d, scale, algorithm in (2, 0.2, "exact"), (8, 0.5, "exact"), (32, 1.0, "exact"), (2, 0.01, "tree"):
        x, y, trials = simulate(10**6, d)
        data = BetaKernelProcess(lengthscale=1).fit(x, y, trials).training_.data
        sums = KernelSums(
            Placement(device="cuda").sources(data.points, data.counts), Kernel(GAUSSIAN), algorithm
        )
        own = Own(np.arange(len(data)), data.counts) if algorithm == "tree" else None
        ours = timed(lambda: sums(data.points, Metric(np.array([scale]), np.array([d])), own=own))[0]
        theirs = [
            duration(peer_seconds(peer, data.points / scale, data.counts) if peer else None) for peer in peers
        ]
        row(f"{d} inputs" + ", leave-one-out" * bool(own), duration(ours), f"{1e12 / ours:.2g}", *theirs)
    data = simulate(10**6, 8)
    row(
        "Tuned fit, 8 inputs",
        duration(timed(lambda: BetaKernelProcess(device="cuda").fit(*data))[0]),
        "",
        "",
        "",
    )
