// What the producer and the consumers agree on: the order of the work, and the ring of stages.
#pragma once
#include "arch/tma.cuh"

constexpr u32 CLUSTER = CLUSTER_M * CLUSTER_N;

struct Maps {
    arch::TensorMap a, b, d;
};

// A block's place in its cluster.
DEVICE u32 rank_m() { return arch::block_index() % CLUSTER_M; }
DEVICE u32 rank_n() { return arch::block_index() / CLUSTER_M % CLUSTER_N; }

// One tile of D, over one slice of K.
struct Work {
    u32 batch, slice, m, n, k, k_tiles;
};

// Blocks stay on their processors, and their clusters deal the work out among themselves like
// cards. A block whose tile lies past the edge still loads its share for the others.
struct Queue {
    const Params &params;
    u32 tiles_m, tiles_n, count, next = arch::block_index() / CLUSTER;

    DEVICE explicit Queue(const Params &all)
        : params(all), tiles_m((all.m - 1) / (BLOCK_M * CLUSTER_M) + 1),
          tiles_n((all.n - 1) / (BLOCK_N * CLUSTER_N) + 1),
          count(tiles_m * tiles_n * all.slices * all.batches) {}

    DEVICE bool take(Work &work) {
        if (next >= count) return false;
        const u32 tile = next % (tiles_m * tiles_n), matrix = next / (tiles_m * tiles_n);
        next += arch::block_count() / CLUSTER;
        work.batch = SPLIT_K ? matrix / params.slices : matrix;
        work.slice = SPLIT_K ? matrix % params.slices : 0;
        work.m = (tile_row(tile, tiles_m, tiles_n) * CLUSTER_M + rank_m()) * BLOCK_M;
        work.n = (tile_column(tile, tiles_m, tiles_n) * CLUSTER_N + rank_n()) * BLOCK_N;
        work.k = work.slice * params.slice_depth;
        const u32 depth = min(params.k - min(work.k, params.k), params.slice_depth);
        work.k_tiles = (depth + BLOCK_K - 1) / BLOCK_K;
        return true;
    }
};

DEVICE u32 shared_base() { return arch::shared_address(arch::shared_memory()); }
DEVICE arch::Barrier nth_barrier(u32 index) { return {shared_base() + BARRIERS_BASE + 8 * index}; }

// The barrier at which a team of consumers is given the tensor cores.
DEVICE arch::Barrier turn_of(u32 team) { return nth_barrier(2 * STAGES + team); }

// A place in the ring. The parity of a stage's barriers tells one lap from the next.
struct Cursor {
    u32 stage = 0, parity = 0;

    DEVICE u32 address() const { return shared_base() + stage * STAGE_SIZE; }
    DEVICE arch::Barrier filled() const { return nth_barrier(stage); }
    DEVICE arch::Barrier emptied() const { return nth_barrier(STAGES + stage); }

    DEVICE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    DEVICE void skip(u32 stages) {
        parity ^= (stage + stages) / STAGES % 2;
        stage = (stage + stages) % STAGES;
    }
};

// A stage is empty once every warp that reads it is done, in every block that a multicast reaches.
DEVICE void init_barriers() {
    const u32 t = arch::thread_index();
    if (t < STAGES) {
        Cursor{t}.filled().init(1);
        Cursor{t}.emptied().init(TEAM_WARPS * CLUSTER);
    }
    if (t < TEAMS) turn_of(t).init(TEAM_WARPS);
    arch::publish_barriers<CLUSTER>();
}
