import torch

from hairstyle.generators.mobile import FrozenDepthwise


def test_the_input_gradient_passes_gradcheck():
    rng = torch.Generator().manual_seed(0)
    x = torch.randn(2, 3, 5, 4, generator=rng, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(3, 1, 3, 3, generator=rng, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x: FrozenDepthwise.apply(x, weight), x)
