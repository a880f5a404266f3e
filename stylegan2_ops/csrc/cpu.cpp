// The CPU kernels: threaded with ATen's pool and vectorised with its Vectorized type.
#include <ATen/Parallel.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>

#include <algorithm>
#include <vector>

#include "launch.h"
#include "threads.h"

namespace stylegan2_ops {
namespace {

using at::vec::Vectorized;
constexpr int64_t kGrain = 1 << 15;  // Fewer elements than this are not worth a thread.

// An output this large would not stay in the cache for its reader anyway.
template <typename T>
bool outgrows_cache(int64_t elements) {
  return elements * sizeof(T) >= (16 << 20);
}

// parallel_for, after which uncached writes are visible to every thread.
template <typename Body>
void in_parallel(int64_t items, int64_t grain, Body body) {
  at::parallel_for(0, items, grain, [&](int64_t begin, int64_t end) {
    body(begin, end);
#if defined(CPU_CAPABILITY_AVX2) || defined(CPU_CAPABILITY_AVX512)
    _mm_sfence();
#endif
  });
}

// Two vectors of sums, which is what one vector of a 16-bit type widens to.
template <typename T>
struct Block {
  using Real = at::opmath_type<T>;
  using Vector = Vectorized<Real>;
  static constexpr int64_t kHalf = Vector::size(), kSize = 2 * kHalf;

  Vector low, high;

  C10_ALWAYS_INLINE static Block load(const T* source, int64_t count = kSize) {
    if constexpr (std::is_same_v<T, Real>) {
      if (count <= kHalf) return {Vector::loadu(source, count), Vector(0)};
      return {Vector::loadu(source), Vector::loadu(source + kHalf, count - kHalf)};
    } else {
      const auto [low, high] = at::vec::convert_to_float<T>(Vectorized<T>::loadu(source, count));
      return {low, high};
    }
  }

  C10_ALWAYS_INLINE void store(T* target, int64_t count = kSize) const {
    if constexpr (std::is_same_v<T, Real>) {
      low.store(target, std::min(count, kHalf));
      if (count > kHalf) high.store(target + kHalf, count - kHalf);
    } else {
      at::vec::convert_from_float<T>(low, high).store(target, count);
    }
  }

  // With `uncached`, whole blocks bypass the cache, which saves reading the memory that they overwrite.
  C10_ALWAYS_INLINE void write(T* target, int64_t count, [[maybe_unused]] bool uncached) const {
#if defined(CPU_CAPABILITY_AVX2) || defined(CPU_CAPABILITY_AVX512)
    if (uncached && count == kSize && reinterpret_cast<uintptr_t>(target) % 32 == 0) {
      __m256i staged[kSize * sizeof(T) / 32];
      store(reinterpret_cast<T*>(staged));
      for (size_t i = 0; i < std::size(staged); ++i) _mm256_stream_si256(reinterpret_cast<__m256i*>(target) + i, staged[i]);
      return;
    }
#endif
    store(target, count);
  }

  // Calls body(offset, count) over `length` elements; the constant count lets whole blocks compile tight.
  template <typename Body>
  C10_ALWAYS_INLINE static void cover(int64_t length, Body body) {
    int64_t offset = 0;
    for (; offset + kSize <= length; offset += kSize) body(offset, std::integral_constant<int64_t, kSize>());
    if (offset < length) body(offset, length - offset);
  }
};

template <typename Real>
C10_ALWAYS_INLINE Vectorized<Real> gated(Vectorized<Real> x, Vectorized<Real> sign, Gains<Real> gains) {
  using Vector = Vectorized<Real>;
  return x * Vector::blendv(Vector(gains.negative), Vector(gains.positive), sign > Vector(0));
}

// Splits a filter into a column times a row, if it is one, as StyleGAN2's are. Each is empty otherwise.
template <typename Real>
std::pair<std::vector<Real>, std::vector<Real>> factorise(const Real* filter, int64_t rows, int64_t columns) {
  const auto smaller = [](Real a, Real b) { return std::abs(a) < std::abs(b); };
  const int64_t peak = std::max_element(filter, filter + rows * columns, smaller) - filter;
  std::vector<Real> column(rows), row(filter + peak / columns * columns, filter + (peak / columns + 1) * columns);
  const Real slack = 4 * std::numeric_limits<Real>::epsilon() * std::abs(filter[peak]);
  for (int64_t y = 0; y < rows; ++y) {
    column[y] = filter[y * columns + peak % columns] / filter[peak];
    for (int64_t x = 0; x < columns; ++x) {
      if (!(std::abs(column[y] * row[x] - filter[y * columns + x]) <= slack)) return {};
    }
  }
  return {column, row};
}

// Filters one tile of outputs. It keeps the last y.taps rows of the grid, each split by x phase, so that
// every tap is a plain offset and one loop over adjacent elements serves all factors and both layouts.
// With a separable filter, the rows are kept already filtered along x.
template <typename T, typename Real>
class TileFilter {
 public:
  TileFilter(const Resampling& shape, const T* input, const Real* filter, T* output, int64_t columns)
      : shape_(shape), input_(input), filter_(filter), output_(output), columns_(columns),
        phase_size_((at::divup((columns + shape.x.taps / shape.x.down + 1) * shape.depth, kSize) + 1) * kSize),
        row_size_(shape.x.down * phase_size_), memory_((shape.y.taps + 1) * row_size_ + kSize),
        rows_(memory_.data() + (-reinterpret_cast<uintptr_t>(memory_.data()) % 64) / sizeof(Real)),
        uncached_(outgrows_cache<T>(shape.output_at(shape.planes, 0, 0))) {
    std::tie(down_filter_, across_filter_) = factorise(filter, shape.y.taps, shape.x.taps);
    for (int64_t tap = 0; tap < shape.x.taps; ++tap) offsets_.push_back(place(tap));
    for (size_t tap = 0; tap < across_filter_.size(); ++tap) across_taps_.push_back({rows_ + place(tap), across_filter_[tap]});
  }

  void run(int64_t plane, int64_t top, int64_t bottom, int64_t left) {
    const Axis &x = shape_.x, &y = shape_.y;
    const int64_t columns = std::min(columns_, x.outputs - left), length = columns * shape_.depth;
    const int64_t start = x.grid(left, 0), stop = x.grid(left + columns - 1, x.taps);
    const bool separable = !across_taps_.empty();
    // Every row of a tile has its zeros in the same places.
    std::fill_n(rows_, (separable ? 1 : y.taps + 1) * row_size_, Real(0));
    int64_t loaded = 0;
    for (int64_t row = top; row < bottom; ++row) {
      const int64_t upper = y.grid(row, 0);
      taps_.clear();
      for (int64_t i = y.first_input(upper), end = y.first_input(upper + y.taps); i < end; ++i) {
        Real* kept = rows_ + (1 + i % y.taps) * row_size_;
        if (i >= loaded) {
          load_row(separable ? rows_ : kept, input_ + shape_.input_at(plane, i, 0), start, stop);
          if (separable) sum_taps(across_taps_, kept, at::divup(length, kSize) * kSize, false);
          loaded = i + 1;
        }
        const int64_t y_tap = y.grid_of_input(i) - upper;
        if (separable) {
          taps_.push_back({kept, down_filter_[y_tap]});
        } else {
          for (int64_t tap = 0; tap < x.taps; ++tap) taps_.push_back({kept + offsets_[tap], filter_[y_tap * x.taps + tap]});
        }
      }
      sum_taps(taps_, output_ + shape_.output_at(plane, row, left), length, uncached_);
    }
  }

 private:
  static constexpr int64_t kSize = Block<T>::kSize;

  struct Tap {
    const Real* source;
    Real weight;
  };

  // Where a grid position, counted from the tile's left, is kept in its row.
  int64_t place(int64_t position) const {
    return position % shape_.x.down * phase_size_ + position / shape_.x.down * shape_.depth;
  }

  static void widen(const T* source, Real* target, int64_t length) {
    Block<T>::cover(length, [=](int64_t i, auto count) {
      const auto block = Block<T>::load(source + i, count);
      Block<Real>{block.low, block.high}.store(target + i, count);
    });
  }

  void load_row(Real* kept, const T* row, int64_t start, int64_t stop) const {
    const Axis& x = shape_.x;
    const int64_t first = x.first_input(start), last = x.first_input(stop), depth = shape_.depth;
    if (first == last) return;
    if (x.up == 1 && x.down == 1) {
      return widen(row + first * depth, kept + place(x.grid_of_input(first) - start), (last - first) * depth);
    }
    // Inputs x.down apart share a phase, and lie x.up apart within it.
    for (int64_t lead = first; lead < std::min(last, first + x.down); ++lead) {
      Real* target = kept + place(x.grid_of_input(lead) - start);
      for (int64_t i = lead; i < last; i += x.down, target += x.up * depth) {
        if (depth == 1) {
          *target = static_cast<Real>(row[i]);
        } else if (depth < Block<T>::kHalf) {
          for (int64_t c = 0; c < depth; ++c) target[c] = static_cast<Real>(row[i * depth + c]);
        } else {
          widen(row + i * depth, target, depth);
        }
      }
    }
  }

  template <typename Taps, typename Out>
  C10_ALWAYS_INLINE static void sum_each(const Taps& taps, Out* target, int64_t length, bool uncached) {
    using Vector = Vectorized<Real>;
    Block<Out>::cover(length, [&](int64_t i, auto count) {
      Block<Out> sums{Vector(0), Vector(0)};
      for (const Tap& tap : taps) {
        const auto values = Block<Real>::load(tap.source + i);  // The rows have a spare block at their end.
        sums.low = at::vec::fmadd(values.low, Vector(tap.weight), sums.low);
        sums.high = at::vec::fmadd(values.high, Vector(tap.weight), sums.high);
      }
      sums.write(target + i, count, uncached);
    });
  }

  template <typename Out>
  static void sum_taps(const std::vector<Tap>& taps, Out* target, int64_t length, bool uncached) {
    if (taps.size() != 4) return sum_each(taps, target, length, uncached);
    const Tap four[] = {taps[0], taps[1], taps[2], taps[3]};  // A fixed count stays in registers.
    sum_each(four, target, length, uncached);
  }

  const Resampling shape_;
  const T* input_;
  const Real* filter_;
  T* output_;
  const int64_t columns_, phase_size_, row_size_;
  std::vector<Real> memory_;
  Real* const rows_;  // On a cache line: a row to filter along x from, then the kept rows.
  const bool uncached_;
  std::vector<Real> down_filter_, across_filter_;
  std::vector<int64_t> offsets_;
  std::vector<Tap> across_taps_, taps_;
};

struct CpuKernels {
  template <typename T, typename Real>
  static void activate(Runs runs, const T* input, const Real* bias, const Real* noise, Gains<Real> gains, T* output) {
    using Vector = Vectorized<Real>;
    const int64_t pieces = at::divup(runs.length, kGrain);  // A long run is shared between threads.
    const bool uncached = outgrows_cache<T>(runs.count * runs.length);
    in_parallel(runs.count * pieces, at::divup(kGrain, runs.length), [=](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t run = pieces == 1 ? item : item / pieces, skip = (item - run * pieces) * kGrain;
        const Real *biases = bias + runs.bias_at(run), *noises = noise ? noise + runs.noise_at(run) : nullptr;
        const Real *moving = runs.across_channels ? biases : noises, *fixed = runs.across_channels ? noises : biases;
        const Vector constant(fixed ? *fixed : Real(0));
        const int64_t start = run * runs.length + skip;
        Block<T>::cover(std::min(kGrain, runs.length - skip), [=](int64_t i, auto count) {
          const auto x = Block<T>::load(input + start + i, count);
          const auto added = moving ? Block<Real>::load(moving + skip + i, count) : Block<Real>{Vector(0), Vector(0)};
          const Vector low = x.low + constant + added.low, high = x.high + constant + added.high;
          Block<T>{gated(low, low, gains), gated(high, high, gains)}.write(output + start + i, count, uncached);
        });
      }
    });
  }

  template <typename T, typename Real>
  static void gate(int64_t size, const T* signs, const T* input, Gains<Real> gains, T* output) {
    const bool uncached = outgrows_cache<T>(size);
    in_parallel(size, kGrain, [=](int64_t begin, int64_t end) {
      Block<T>::cover(end - begin, [=](int64_t i, auto count) {
        const auto x = Block<T>::load(input + begin + i, count), sign = Block<T>::load(signs + begin + i, count);
        const Block<T> product{gated(x.low, sign.low, gains), gated(x.high, sign.high, gains)};
        product.write(output + begin + i, count, uncached);
      });
    });
  }

  template <typename T, typename Real>
  static void resample(Resampling shape, const T* input, const Real* filter, T* output) {
    // Tiles are small enough to stay in the cache, and wide enough not to be mostly margin.
    const int64_t across = at::divup(shape.x.outputs, std::max<int64_t>(32, 4096 / shape.depth));
    const int64_t down = at::divup(shape.y.outputs, 64);
    const int64_t columns = at::divup(shape.x.outputs, across), rows = at::divup(shape.y.outputs, down);
    const int64_t grain = at::divup(kGrain / 4, rows * columns * shape.depth);
    in_parallel(shape.planes * down * across, grain, [=](int64_t begin, int64_t end) {
      TileFilter<T, Real> tile(shape, input, filter, output, columns);
      for (int64_t item = begin; item < end; ++item) {
        const int64_t top = item / across % down * rows;
        tile.run(item / across / down, top, std::min(top + rows, shape.y.outputs), item % across * columns);
      }
    });
  }
};

struct CudaThreadsInTurn {
  template <typename T, typename Real>
  static void resample(Resampling shape, const T* input, const Real* filter, T* output) {
    launch_resampling(shape, input, filter, output, [](const auto& thread) {
      for (int64_t index = 0; index < thread.count(); ++index) thread(index);
    });
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(stylegan2_ops, CPU, library) {
  register_kernels<CpuKernels>(library);
  library.impl("upfirdn2d_as_cuda", &upfirdn2d<CudaThreadsInTurn>);
}

}  // namespace stylegan2_ops
