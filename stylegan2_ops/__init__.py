"""StyleGAN2's two custom ops, with C++ and CUDA kernels that are built on first use."""

from stylegan2_ops.activation import fused_leaky_relu
from stylegan2_ops.build import Status, status
from stylegan2_ops.resampling import upfirdn2d

__all__ = ["Status", "fused_leaky_relu", "status", "upfirdn2d"]
