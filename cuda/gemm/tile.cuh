// One tile of a tiled kernel. Its `Warp`, its `main_loop` and its `Slice` were included before
// this.
#pragma once
#include "load/dense.cuh"
#include "order/grid.cuh"
#include "store/slab.cuh"

static_assert(THREADS % 32 == 0, "a block is whole warps");

// From `load/weight_tiles.cuh`, if the kernel DECODES, and from `load/im2col.cuh` if it CONVOLVES.
template <typename X> struct WeightLoader;
template <typename X> struct Im2colLoader;
using LoaderOfRows = Choose<GATHERS, VectorLoader<A, true>, DenseLoader<A>>::Type;
using LoaderOfA = Choose<CONVOLVES, Im2colLoader<A>, LoaderOfRows>::Type;
using LoaderOfB = Choose<DECODES, WeightLoader<B>, DenseLoader<B>>::Type;

DEVICE void multiply_tile(const Params &params, u32 block, u32 batch) {
    Slice slice(params);
    const Work work = work_of_block(params, slice.index, block, batch);
    Warp warp;
    if (work.k_tiles > 0) main_loop<LoaderOfA, LoaderOfB>(params, work, warp);
    slice.await_turn();
    store_tile(params, work, slice, warp);
    slice.pass_turn(params);
}
