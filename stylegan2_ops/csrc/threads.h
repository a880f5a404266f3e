// What one CUDA thread does in upfirdn2d. It also compiles for the CPU, where the tests run it.
#pragma once

#include "indexing.h"

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

namespace stylegan2_ops {

// Neighbouring elements that move in one load or store.
template <typename T, int Lanes>
struct alignas(sizeof(T) * Lanes) Pack {
  T lane[Lanes];
};

template <typename T>
constexpr int kWide = 16 / sizeof(T);

inline bool is_wide_aligned(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) % 16 == 0; }

// A thread makes a strip of kRows outputs, one below the other, of Lanes channels each.
template <typename T, typename Real, int Lanes, bool IsBlur>
struct ResampleThread {
  static constexpr int kRows = !IsBlur ? 1 : Lanes == 1 ? 8 : 4;
  using Sums = Real[kRows][Lanes];

  Resampling shape;
  const T* input;
  const Real* filter;  // Flipped.
  T* output;

  SHARED int64_t strips() const { return (shape.y.outputs + kRows - 1) / kRows; }
  SHARED int64_t count() const { return shape.planes * strips() * shape.x.outputs * (shape.depth / Lanes); }

  // Index is 32 bits wide when `count` allows, since 64-bit division is slow on a GPU.
  template <typename Index>
  SHARED void operator()(Index index) const {
    const Index packs = shape.depth / Lanes, columns = shape.x.outputs, strip_count = strips();
    const int64_t channel = index % packs * Lanes, column = index / packs % columns;
    const Index strip = index / packs / columns;
    const int64_t top = strip % strip_count * kRows, plane = strip / strip_count;
    Sums sums = {};
    if constexpr (IsBlur) {
      blur(sums, input + channel, plane, top, column);
    } else {
      filter_any(sums, input + channel, plane, top, column);
    }
    UNROLL for (int row = 0; row < kRows; ++row) {
      if (top + row >= shape.y.outputs) break;
      Pack<T, Lanes> pack;
      UNROLL for (int i = 0; i < Lanes; ++i) pack.lane[i] = static_cast<T>(sums[row][i]);
      *reinterpret_cast<Pack<T, Lanes>*>(output + shape.output_at(plane, top + row, column) + channel) = pack;
    }
  }

 private:
  SHARED static Pack<T, Lanes> load(const T* source) { return *reinterpret_cast<const Pack<T, Lanes>*>(source); }

  SHARED static void add(Real (&sums)[Lanes], const Pack<T, Lanes>& pack, Real weight) {
    UNROLL for (int i = 0; i < Lanes; ++i) sums[i] += weight * static_cast<Real>(pack.lane[i]);
  }

  SHARED void filter_any(Sums& sums, const T* source, int64_t plane, int64_t top, int64_t column) const {
    const Axis &x = shape.x, &y = shape.y;
    const int64_t left = x.grid(column, 0), upper = y.grid(top, 0);
    const int64_t first = x.first_input(left), last = x.first_input(left + x.taps);
    for (int64_t row = y.first_input(upper), end = y.first_input(upper + y.taps); row < end; ++row) {
      const Real* weights = filter + (y.grid_of_input(row) - upper) * x.taps;
      for (int64_t i = first; i < last; ++i) {
        add(sums[0], load(source + shape.input_at(plane, row, i)), weights[x.grid_of_input(i) - left]);
      }
    }
  }

  // A 4x4 filter with no resampling, as on StyleGAN2's large layers: each load feeds four rows.
  SHARED void blur(Sums& sums, const T* source, int64_t plane, int64_t top, int64_t column) const {
    const int64_t left = column - shape.x.before, upper = top - shape.y.before;
    const int64_t corner = shape.input_at(plane, upper, left), pitch = shape.input_at(0, 1, 0);
    UNROLL for (int row = 0; row < kRows + 3; ++row) {
      if (upper + row < 0 || upper + row >= shape.y.inputs) continue;
      UNROLL for (int i = 0; i < 4; ++i) {
        if (left + i < 0 || left + i >= shape.x.inputs) continue;
        const Pack<T, Lanes> pack = load(source + (corner + row * pitch + i * shape.depth));
        UNROLL for (int tap = 0; tap < 4; ++tap) {
          if (row - tap >= 0 && row - tap < kRows) add(sums[row - tap], pack, filter[tap * 4 + i]);
        }
      }
    }
  }
};

// Calls `launch` with the quickest kind of thread that suits the shape.
template <typename T, typename Real, typename Launch>
void launch_resampling(const Resampling& shape, const T* input, const Real* filter, T* output, Launch launch) {
  const auto is_blur = [](const Axis& axis) { return axis.taps == 4 && axis.up == 1 && axis.down == 1; };
  const bool blur = is_blur(shape.x) && is_blur(shape.y);
  const bool wide = shape.depth % kWide<T> == 0 && is_wide_aligned(input);
  if (blur && wide) return launch(ResampleThread<T, Real, kWide<T>, true>{shape, input, filter, output});
  if (blur) return launch(ResampleThread<T, Real, 1, true>{shape, input, filter, output});
  if (wide) return launch(ResampleThread<T, Real, kWide<T>, false>{shape, input, filter, output});
  launch(ResampleThread<T, Real, 1, false>{shape, input, filter, output});
}

}  // namespace stylegan2_ops
