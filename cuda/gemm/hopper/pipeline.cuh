// What the producer and the consumers agree on: the tensor maps, and the ring of stages.
#pragma once
#include "load/ring.cuh"
#include "order/persistent.cuh"

struct Maps {
    arch::TensorMap a, b, d;
};

// Whether all the producer's warps have a hand in each stage, through a `Feeder`.
constexpr bool FED = DECODES || SCALES;

// The barrier at which a team of consumers is given the tensor cores.
DEVICE arch::Barrier turn_of(u32 team) { return nth_barrier(2 * STAGES + team); }

struct Cursor : Ring<0, STAGES, STAGE_SIZE, 0> {
    // One for each row of the stage, if the kernel SCALES.
    DEVICE f32 *scales() const {
        return reinterpret_cast<f32 *>(arch::shared_memory() + FEEDING_BASE) + stage * BLOCK_M;
    }

    // This warp of the producer has done its part.
    DEVICE void fed() const {
        arch::sync_warp();
        if (arch::lane() == 0) filled().arrive();
    }
};

// A stage is empty once every warp that reads it is done, in every block that a multicast reaches.
DEVICE void init_barriers() {
    const u32 t = arch::thread_index();
    if (t < STAGES) Cursor{{t}}.init(FED ? 5 : 1, TEAM_WARPS * CLUSTER);
    if (t < TEAMS) turn_of(t).init(TEAM_WARPS);
    arch::publish_barriers<CLUSTER>();
}
