// The index arithmetic and formulas that the CPU and CUDA kernels share.
#pragma once

#include <c10/macros/Macros.h>

#include <cstdint>

#define SHARED C10_HOST_DEVICE C10_ALWAYS_INLINE

namespace stylegan2_ops {

// One axis of upfirdn2d. The "grid" is the input with its zeros put in and its padding added.
struct Axis {
  int64_t inputs, outputs, taps, up, down, before;

  // The grid position under a tap of the flipped filter.
  SHARED int64_t grid(int64_t output, int64_t tap) const { return output * down + tap; }
  SHARED int64_t grid_of_input(int64_t input) const { return input * up + before; }

  // The first input at or after a grid position, or `inputs` if there is none.
  SHARED int64_t first_input(int64_t position) const {
    const int64_t offset = position - before;
    const int64_t input = offset <= 0 ? 0 : up == 1 ? offset : (offset + up - 1) / up;
    return input < inputs ? input : inputs;
  }
};

// Tensors are (planes, y, x, depth): N*C planes of depth 1, or for channels-last N planes of depth C.
struct Resampling {
  int64_t planes, depth;
  Axis x, y;

  SHARED int64_t input_at(int64_t plane, int64_t row, int64_t column) const {
    return ((plane * y.inputs + row) * x.inputs + column) * depth;
  }
  SHARED int64_t output_at(int64_t plane, int64_t row, int64_t column) const {
    return ((plane * y.outputs + row) * x.outputs + column) * depth;
  }
};

// An activation's input is a series of runs: a channel's pixels, or for channels-last a pixel's channels.
struct Runs {
  int64_t count, length, channels, pixels, noise_size;
  bool across_channels;

  // Where a run's first bias and noise values are. One of the two advances along the run.
  SHARED int64_t bias_at(int64_t run) const { return across_channels ? 0 : run % channels; }
  SHARED int64_t noise_at(int64_t run) const {
    const int64_t index = across_channels ? run : run / channels * pixels;
    return index < noise_size ? index : index % noise_size;
  }
};

// The activation's gain on each side of zero.
template <typename Real>
struct Gains {
  Real positive, negative;

  SHARED Real at(Real sign) const { return sign > 0 ? positive : negative; }
};

}  // namespace stylegan2_ops
