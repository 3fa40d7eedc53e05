// What cuBLAS leaves undone of D = gelu_tanh(A·B + bias) + residual, in place, 16 bytes a thread.
// T, the type of all three, is defined before this file.

constexpr u32 N = 128 / T::BITS;
using Run = Packed<T, N>;

// (1 + tanh u) / 2 is the logistic function of 2u, which takes two special-function instructions.
DEVICE f32 fast_gelu(f32 x) {
    return __fdividef(x, 1 + __expf(x * (-1.5957691f - 0.07135481f * x * x)));
}

template <bool ACTIVATED>
DEVICE void finish(Run *d, const Run *residual, const Run *bias, u32 runs, u32 runs_per_row) {
    // Backwards, to start with the part of D that the product has left in the L2 cache.
    const u32 at = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
    if (at >= runs) return;
    const Run x = d[at], r = residual[at], b = ACTIVATED ? Run{} : bias[at % runs_per_row];
    Vector<f32, N> y;
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        const f32 value = unpack<T>(x.at, i);
        y.at[i] = (ACTIVATED ? value : fast_gelu(value + unpack<T>(b.at, i))) + unpack<T>(r.at, i);
    }
    d[at] = pack<T, N>(y);
}

extern "C" __global__ void whole_epilogue(Run *d, const Run *residual, const Run *bias, u32 runs,
                                          u32 runs_per_row) {
    finish<false>(d, residual, bias, runs, runs_per_row);
}

extern "C" __global__ void add_residual(Run *d, const Run *residual, const Run *bias, u32 runs,
                                        u32 runs_per_row) {
    finish<true>(d, residual, bias, runs, runs_per_row);
}
