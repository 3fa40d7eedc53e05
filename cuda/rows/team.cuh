// Merging the `State`s of a team: adjacent threads, a power of two of them. An operator's file,
// which comes first, has the `State` and its `merge_lanes`.
#pragma once

// Every thread of the block must call it.
DEVICE State merge_team(State own, u32 team) {
    // Most teams are whole warps, which then need no test between their shuffles.
    if (team < 32) return merge_lanes(own, team);
    own = merge_lanes(own, 32);
    if (team == 32) return own;
    State *shares = reinterpret_cast<State *>(arch::shared_memory());
    const u32 t = arch::thread_index(), warps = team / 32;
    arch::barrier();
    if (t % 32 == 0) shares[t / 32] = own;
    arch::barrier();
    return merge_lanes(shares[(t & ~(team - 1)) / 32 + (t & (warps - 1))], warps);
}
