// What the producer and the consumers agree on: the tensor maps, and the ring of stages.
#pragma once
#include "arch/tma.cuh"
#include "order/persistent.cuh"

struct Maps {
    arch::TensorMap a, b, d;
};

// Whether all the producer's warps have a hand in each stage, through a `Feeder`.
constexpr bool FED = DECODES || SCALES;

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

    // One for each row of the stage, if the kernel SCALES.
    DEVICE f32 *scales() const {
        return reinterpret_cast<f32 *>(arch::shared_memory() + FEEDING_BASE) + stage * BLOCK_M;
    }

    // This warp of the producer has done its part.
    DEVICE void fed() const {
        arch::sync_warp();
        if (arch::lane() == 0) filled().arrive();
    }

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
        Cursor{t}.filled().init(FED ? 5 : 1);
        Cursor{t}.emptied().init(TEAM_WARPS * CLUSTER);
    }
    if (t < TEAMS) turn_of(t).init(TEAM_WARPS);
    arch::publish_barriers<CLUSTER>();
}
