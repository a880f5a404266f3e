// The CUDA kernels. Each thread moves 16 bytes at a time wherever the shape and alignment allow.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>
#include <climits>

#include "launch.h"
#include "threads.h"

namespace stylegan2_ops {
namespace {

constexpr int kBlock = 256;

template <typename Index, typename Thread>
__global__ void __launch_bounds__(kBlock) run_threads(const Thread thread, const Index count) {
  const Index stride = Index(gridDim.x) * kBlock;
  for (Index index = Index(blockIdx.x) * kBlock + threadIdx.x; index < count; index += stride) thread(index);
}

struct Launch {
  template <typename Thread>
  void operator()(const Thread& thread) const {
    const int64_t count = thread.count();
    const unsigned blocks = std::min<int64_t>((count + kBlock - 1) / kBlock, 1 << 22);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    if (count <= INT_MAX) {
      run_threads<uint32_t><<<blocks, kBlock, 0, stream>>>(thread, uint32_t(count));
    } else {
      run_threads<int64_t><<<blocks, kBlock, 0, stream>>>(thread, count);
    }
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
};

template <typename T, typename Real, int Lanes>
struct ActivateThread {
  Runs runs;
  const T* input;
  const Real *bias, *noise;
  Gains<Real> gains;
  T* output;

  int64_t count() const { return runs.count * (runs.length / Lanes); }

  template <typename Index>
  __device__ void operator()(Index index) const {
    const Index packs = runs.length / Lanes;
    const int64_t run = index / packs, offset = index % packs * Lanes;
    const Real *biases = bias + runs.bias_at(run), *noises = noise ? noise + runs.noise_at(run) : nullptr;
    auto pack = reinterpret_cast<const Pack<T, Lanes>*>(input)[index];
    UNROLL for (int i = 0; i < Lanes; ++i) {
      Real x = static_cast<Real>(pack.lane[i]) + biases[runs.across_channels ? offset + i : 0];
      if (noises) x += noises[runs.across_channels ? 0 : offset + i];
      pack.lane[i] = static_cast<T>(x * gains.at(x));
    }
    reinterpret_cast<Pack<T, Lanes>*>(output)[index] = pack;
  }
};

template <typename T, typename Real, int Lanes>
struct GateThread {
  int64_t size;
  const T *signs, *input;
  Gains<Real> gains;
  T* output;

  int64_t count() const { return size / Lanes; }

  template <typename Index>
  __device__ void operator()(Index index) const {
    const auto sign = reinterpret_cast<const Pack<T, Lanes>*>(signs)[index];
    auto pack = reinterpret_cast<const Pack<T, Lanes>*>(input)[index];
    UNROLL for (int i = 0; i < Lanes; ++i) {
      pack.lane[i] = static_cast<T>(static_cast<Real>(pack.lane[i]) * gains.at(static_cast<Real>(sign.lane[i])));
    }
    reinterpret_cast<Pack<T, Lanes>*>(output)[index] = pack;
  }
};

struct CudaKernels {
  template <typename T, typename Real>
  static void activate(Runs runs, const T* input, const Real* bias, const Real* noise, Gains<Real> gains, T* output) {
    if (runs.length % kWide<T> == 0 && is_wide_aligned(input)) {
      Launch()(ActivateThread<T, Real, kWide<T>>{runs, input, bias, noise, gains, output});
    } else {
      Launch()(ActivateThread<T, Real, 1>{runs, input, bias, noise, gains, output});
    }
  }

  template <typename T, typename Real>
  static void gate(int64_t size, const T* signs, const T* input, Gains<Real> gains, T* output) {
    if (size % kWide<T> == 0 && is_wide_aligned(signs) && is_wide_aligned(input)) {
      Launch()(GateThread<T, Real, kWide<T>>{size, signs, input, gains, output});
    } else {
      Launch()(GateThread<T, Real, 1>{size, signs, input, gains, output});
    }
  }

  template <typename T, typename Real>
  static void resample(Resampling shape, const T* input, const Real* filter, T* output) {
    launch_resampling(shape, input, filter, output, Launch());
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(stylegan2_ops, CUDA, library) { register_kernels<CudaKernels>(library); }

}  // namespace stylegan2_ops
