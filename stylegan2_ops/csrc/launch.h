// From tensors to a kernel's arguments: checks, layouts, outputs and dispatch on dtype.
// `Kernels` is one device's set of static templates `activate`, `gate` and `resample`.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "indexing.h"

#define DISPATCH(tensor, ...) \
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, tensor.scalar_type(), "stylegan2_ops", __VA_ARGS__)

namespace stylegan2_ops {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

// layout.py applies the same rule for torch.compile.
inline bool is_channels_last(const Tensor& x) { return x.dim() == 4 && x.size(1) > 1 && x.stride(1) == 1; }

inline at::MemoryFormat layout_of(const Tensor& x) {
  return is_channels_last(x) ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
}

// A filter, bias or noise map, in the dtype that sums over `x` are made in.
inline Tensor as_operand(const Tensor& operand, const Tensor& x) {
  TORCH_CHECK(operand.device() == x.device(), "all tensors must be on ", x.device());
  return operand.to(at::toOpMathType(x.scalar_type())).contiguous();
}

template <typename Real>
Gains<Real> gains_of(double slope, double scale) {
  return {static_cast<Real>(scale), static_cast<Real>(slope * scale)};
}

template <typename Kernels>
Tensor fused_leaky_relu(const Tensor& x, const OptionalTensor& bias, const OptionalTensor& noise, double slope,
                        double scale) {
  TORCH_CHECK(x.dim() >= 2, "x must be (N, C, ...)");
  const c10::DeviceGuard guard(x.device());
  const Tensor input = x.contiguous(layout_of(x)), output = at::empty(x.sizes(), x.options(), layout_of(x));
  if (x.numel() == 0) return output;
  const int64_t channels = x.size(1), pixels = x.numel() / x.size(0) / channels;
  const Tensor biases = as_operand(bias ? *bias : x.new_zeros({channels}), x);
  const Tensor noises = noise ? as_operand(*noise, x) : Tensor();
  TORCH_CHECK(biases.numel() == channels, "bias must have one value for each channel");
  TORCH_CHECK(!noise || noises.numel() == pixels || noises.numel() == x.size(0) * pixels, "noise does not fit x");
  const bool across = is_channels_last(x) || pixels == 1;
  const int64_t length = across ? channels : pixels;
  const Runs runs{x.numel() / length, length, channels, pixels, noise ? noises.numel() : 1, across};
  DISPATCH(x, [&] {
    using Real = at::opmath_type<scalar_t>;
    Kernels::activate(runs, input.const_data_ptr<scalar_t>(), biases.const_data_ptr<Real>(),
                      noise ? noises.const_data_ptr<Real>() : nullptr, gains_of<Real>(slope, scale),
                      output.mutable_data_ptr<scalar_t>());
  });
  return output;
}

template <typename Kernels>
Tensor leaky_gate(const Tensor& activated, const Tensor& x, double slope, double scale) {
  TORCH_CHECK(x.sizes() == activated.sizes() && x.device() == activated.device(), "x must match the output");
  const c10::DeviceGuard guard(x.device());
  const auto layout = layout_of(activated);
  const Tensor signs = activated.contiguous(layout), input = x.to(signs.scalar_type()).contiguous(layout);
  const Tensor output = at::empty(x.sizes(), signs.options(), layout);
  if (x.numel() == 0) return output;
  DISPATCH(signs, [&] {
    Kernels::gate(x.numel(), signs.const_data_ptr<scalar_t>(), input.const_data_ptr<scalar_t>(),
                  gains_of<at::opmath_type<scalar_t>>(slope, scale), output.mutable_data_ptr<scalar_t>());
  });
  return output;
}

template <typename Kernels>
Tensor upfirdn2d(const Tensor& x, const Tensor& kernel, at::IntArrayRef up, at::IntArrayRef down,
                 at::IntArrayRef before, at::IntArrayRef size) {
  TORCH_CHECK(x.dim() == 4 && kernel.dim() == 2, "x must be 4-D and the kernel 2-D");
  TORCH_CHECK(up.size() == 2 && down.size() == 2 && before.size() == 2 && size.size() == 2, "expected pairs");
  TORCH_CHECK(std::min({up[0], up[1], down[0], down[1]}) >= 1, "up and down must be at least 1");
  const c10::DeviceGuard guard(x.device());
  const Tensor input = x.contiguous(layout_of(x)), filter = as_operand(kernel.flip({0, 1}), x);
  const Tensor output = at::empty({x.size(0), x.size(1), size[1], size[0]}, x.options(), layout_of(x));
  if (output.numel() == 0) return output;
  const auto axis = [&](int i) { return Axis{x.size(3 - i), size[i], kernel.size(1 - i), up[i], down[i], before[i]}; };
  const int64_t depth = is_channels_last(x) ? x.size(1) : 1;
  const Resampling shape{x.size(0) * x.size(1) / depth, depth, axis(0), axis(1)};
  DISPATCH(x, [&] {
    Kernels::resample(shape, input.const_data_ptr<scalar_t>(), filter.const_data_ptr<at::opmath_type<scalar_t>>(),
                      output.mutable_data_ptr<scalar_t>());
  });
  return output;
}

template <typename Kernels>
void register_kernels(torch::Library& library) {
  library.impl("fused_leaky_relu", &fused_leaky_relu<Kernels>);
  library.impl("leaky_gate", &leaky_gate<Kernels>);
  library.impl("upfirdn2d", &upfirdn2d<Kernels>);
}

}  // namespace stylegan2_ops
