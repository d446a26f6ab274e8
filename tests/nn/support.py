import torch

from capsserve.bundle.architecture import MatrixArchitecture, Routing
from capsserve.nn.networks import build_network
from capsserve.nn.routing import build_router

# Three children and two parents. The children agree on parent 0.
VOTES = torch.tensor([[[[1, 0], [0, 2]], [[1.2, 0.2], [2, -1]], [[0.8, -0.2], [-2, 0]]]], dtype=torch.float64)
ACTIVATIONS = torch.tensor([[1, 1, 0.5]], dtype=torch.float64)


def router_for(algorithm, votes=VOTES, iterations=3, windows=None):
    """In float64 and evaluation mode, with the same weights every time."""
    torch.manual_seed(0)
    children, parents, dimensions = votes.shape[-3:]
    types = children // windows.taps if windows else children
    routing = Routing(algorithm=algorithm, iterations=iterations)
    return build_router(routing, types, parents, dimensions, windows).double().eval()


def batch_last(votes, activations):
    """The arguments of `BatchLastRouter.route` for votes [N, I, J, D] and activations [N, I]."""
    return votes.permute(1, 2, 3, 0).unsqueeze(3), activations.T[:, None, None]


def randoms(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def small_architecture(algorithm, **changes):
    """Its grid is not square, and its windows overlap."""
    layout = {
        "input_size": (1, 11, 15),
        "classes": 3,
        "stem": [{"channels": 4, "kernel": 3, "stride": 2}],
        "primary": {"types": 2, "kernel": 1},
        "capsules": [{"types": 3, "kernel": 3, "stride": 2}],
        "routing": {"algorithm": algorithm},
    }
    return MatrixArchitecture(**layout | changes)


def small_network(algorithm, **changes):
    torch.manual_seed(0)
    return build_network(small_architecture(algorithm, **changes))
