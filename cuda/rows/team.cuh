// Merging the `State`s of a team: adjacent threads, a power of two of them. An operator's file,
// which comes first, has the `State`, its `merge`, and `from_lane`.
#pragma once

// Over a `team` of at most 32. Each lane merges in the same order, so all get the same bits.
DEVICE State merge_lanes(State own, u32 team) {
#pragma unroll
    for (u32 mask = 1; mask < 32; mask *= 2) {
        if (mask >= team) break;
        const State other = from_lane(own, mask);
        const bool upper = (arch::thread_index() & mask) != 0;
        own = merge(upper ? other : own, upper ? own : other);
    }
    return own;
}

// Every thread of the block must call it.
DEVICE State merge_team(State own, u32 team) {
    own = merge_lanes(own, min(team, 32u));
    if (team <= 32) return own;
    State *shares = reinterpret_cast<State *>(arch::shared_memory());
    const u32 t = arch::thread_index(), warps = team / 32;
    arch::barrier();
    if (t % 32 == 0) shares[t / 32] = own;
    arch::barrier();
    return merge_lanes(shares[(t & ~(team - 1)) / 32 + (t & (warps - 1))], warps);
}
