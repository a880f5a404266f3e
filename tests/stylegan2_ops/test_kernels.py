import psutil
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from stylegan2_ops import fused_leaky_relu, reference, upfirdn2d

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
LAYOUTS = [torch.contiguous_format, torch.channels_last]
BLUR = torch.tensor([1.0, 3, 3, 1]).outer(torch.tensor([1.0, 3, 3, 1])) / 64


def integer_pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@st.composite
def tensors(draw):
    shape = [
        draw(st.integers(1, 3)),
        draw(st.sampled_from([1, 2, 3, 8, 17, 40, 136])),
        *draw(integer_pairs(1, 70)),
    ]
    torch.manual_seed(draw(st.integers(0, 99)))
    x = torch.randn(shape).to(
        draw(st.sampled_from(list(TOLERANCE))), memory_format=draw(st.sampled_from(LAYOUTS))
    )
    return draw(st.sampled_from([x, x, x[..., ::2], x.transpose(2, 3), x[-1:]]))


@st.composite
def resamplings(draw):
    x, pad = draw(tensors()), draw(integer_pairs(-4, 6)) + draw(integer_pairs(-4, 6))
    taps, up, down = draw(
        st.one_of(
            st.just(([4, 4], [1, 1], [1, 1])),
            st.tuples(integer_pairs(1, 6), integer_pairs(1, 3), integer_pairs(1, 4)),
        )
    )
    assume(
        x.shape[3] * up[0] + pad[0] + pad[1] >= taps[1] and x.shape[2] * up[1] + pad[2] + pad[3] >= taps[0]
    )
    separable = torch.randn(taps[0], 1) * torch.randn(taps[1])
    return x, draw(st.sampled_from([separable, torch.randn(taps)])) / 4, up, down, pad


def assert_near(actual, exact, dtype):
    assert actual.dtype == dtype
    assert_close(actual.double().cpu(), exact, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])


def check_against_reference(compiled_op, reference_op, x, device):
    """The value and the gradient, against float64 from the same rounded numbers."""
    exact, x = x.double().detach().requires_grad_(), x.to(device).detach().requires_grad_()
    expected, actual = reference_op(exact), compiled_op(x)
    assert_near(actual, expected, x.dtype)
    gradient = torch.randn_like(actual)
    actual.backward(gradient)
    expected.backward(gradient.double().cpu())
    assert_near(x.grad, exact.grad, x.dtype)


@settings(max_examples=150)
@given(resamplings())
def test_upfirdn2d_matches_the_reference(device, case):
    x, kernel, *rest = case
    check_against_reference(
        lambda x: upfirdn2d(x, kernel.to(device), *rest),
        lambda x: reference.upfirdn2d(x, kernel, *rest),
        x,
        device,
    )


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@given(resamplings())
def test_the_cuda_threads_match_the_reference_when_run_on_the_cpu(device, case):
    x, kernel, up, down, pad = case
    expected = reference.upfirdn2d(x.double(), kernel, up, down, pad)
    actual = torch.ops.stylegan2_ops.upfirdn2d_as_cuda(x, kernel, up, down, pad[::2], expected.shape[:1:-1])
    assert_near(actual, expected, x.dtype)


def test_the_reference_is_a_true_convolution():
    kernel = torch.tensor([[1.0, 2], [3, 4]])
    assert_close(reference.upfirdn2d(torch.ones(1, 1, 1, 1), kernel, [1, 1], [1, 1], [1] * 4)[0, 0], kernel)


@pytest.mark.parametrize("up, down", [(1, 1), (2, 1), (1, 2), (3, 2)])
def test_rows_wider_than_a_tile(device, up, down):
    settings = [up, up], [down, down], [2, 1, 2, 1]
    check_against_reference(
        lambda x: upfirdn2d(x, BLUR.to(device), *settings),
        lambda x: reference.upfirdn2d(x, BLUR, *settings),
        torch.randn(1, 2, 5, 4500),
        device,
    )


@given(tensors(), st.booleans(), st.sampled_from([None, "shared", "each"]), st.sampled_from([0, 0.2, 2]))
def test_activation_matches_the_reference(device, x, has_bias, noise_kind, slope):
    bias = torch.randn(x.shape[1]) if has_bias else None
    noise = noise_kind and torch.randn(1 if noise_kind == "shared" else len(x), 1, *x.shape[2:])
    moved = [None if extra is None else extra.to(device) for extra in (bias, noise)]
    check_against_reference(
        lambda x: fused_leaky_relu(x, moved[0], slope, noise=moved[1]),
        lambda x: reference.fused_leaky_relu(x, bias, noise, slope, 2**0.5),
        x,
        device,
    )


@pytest.mark.parametrize("shape", [(5, 7), (2, 3, 9), (2, 3, 2, 3, 4), (1, 2, 200, 201), (0, 3, 4, 4)])
def test_activation_of_other_shapes(device, shape):
    x, bias, noise = (torch.randn(s, device=device) for s in (shape, shape[1], (1, 1, *shape[2:])))
    assert_close(
        fused_leaky_relu(x, bias, noise=noise), reference.fused_leaky_relu(x, bias, noise, 0.2, 2**0.5)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_gradients_of_both_orders(device, layout, check):
    torch.manual_seed(0)
    x, bias, noise, kernel = (
        torch.randn(shape, dtype=torch.float64, device=device)
        for shape in [(2, 3, 4, 5), 3, (1, 1, 4, 5), (3, 4)]
    )
    x = x.contiguous(memory_format=layout).requires_grad_()
    inputs = (x, bias.requires_grad_(), noise.requires_grad_())
    assert check(lambda x, bias, noise: fused_leaky_relu(x, bias, noise=noise), inputs)
    assert check(lambda x: upfirdn2d(x, kernel, (2, 3), (3, 2), (2, -1, -2, 3)), (x,))
    assert check(lambda x, kernel: upfirdn2d(x, kernel, 2), (x, kernel.requires_grad_()))


def apply_both_ops(x, bias, kernel):
    return fused_leaky_relu(upfirdn2d(x, kernel, up=2, pad=(2, 1)), bias)


def create_inputs(device, layout=torch.channels_last, size=6):
    x = torch.randn(2, 4, size, size, device=device).contiguous(memory_format=layout)
    return x.requires_grad_(), torch.randn(4, device=device, requires_grad=True), BLUR.to(device)


def test_autocast_computes_in_its_dtype_and_returns_float32_gradients(device):
    x, bias, kernel = create_inputs(device)
    with torch.autocast(device, torch.bfloat16):
        actual = apply_both_ops(x, bias, kernel)
    actual.sum().backward()
    assert (actual.dtype, x.grad.dtype, bias.grad.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    assert_close(actual.float(), apply_both_ops(x, bias, kernel), atol=0.03, rtol=0.03)


def test_compiles_as_one_graph_with_dynamic_shapes(device):
    compiled = torch.compile(apply_both_ops, fullgraph=True, dynamic=True)
    for size in (6, 9):
        inputs = create_inputs(device, size=size)
        actual, expected = compiled(*inputs), apply_both_ops(*inputs)
        assert_close(actual, expected)
        assert_close(*(torch.autograd.grad(y.square().sum(), inputs[:2]) for y in (actual, expected)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_registrations_agree_with_the_kernels(device, layout):
    x, bias, kernel = create_inputs(device, layout)
    ops = torch.ops.stylegan2_ops
    for op, arguments in [
        (ops.fused_leaky_relu, (x, bias, None, 0.2, 1.5)),
        (ops.leaky_gate, (x.detach().contiguous(), x, 0.2, 1.5)),
        (ops.upfirdn2d, (x, kernel, [2, 2], [1, 1], [2, 2], [12, 12])),
    ]:
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_more_than_two_to_the_31_elements(device, layout):
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available
    if free < 11e9:
        pytest.skip("needs 11 GB of free memory")
    x = torch.empty(1, 32, 8200, 8200, dtype=torch.bfloat16, device=device, memory_format=layout).zero_()
    corner = x[..., -8:, -8:].normal_().clone()
    bias, kernel = torch.randn(32, device=device), BLUR.to(device)
    for op in (
        lambda x: fused_leaky_relu(x, bias),
        lambda x: torch.ops.stylegan2_ops.leaky_gate(x, x, 0.2, 1),
        lambda x: upfirdn2d(x, kernel, pad=(2, 1)),
    ):
        assert x.numel() > 2**31
        assert_close(op(x)[..., -8:, -8:], op(corner))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: upfirdn2d(x, BLUR, up=0),
        lambda x: upfirdn2d(x, BLUR, pad=(-2, -2)),
        lambda x: upfirdn2d(x[0], BLUR),
        lambda x: fused_leaky_relu(x, torch.zeros(3)),
        lambda x: fused_leaky_relu(x, noise=x),
    ],
)
def test_bad_arguments_are_rejected(call):
    with pytest.raises(ValueError):
        call(torch.zeros(1, 2, 5, 5))
