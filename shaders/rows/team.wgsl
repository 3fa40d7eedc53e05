// Merging the `State`s of a team: adjacent threads, a power of two of them. An operator's file has
// the `State` and its `merge`.

var<workgroup> states: array<State, THREADS>;

// Every thread of the workgroup must call it. At each level, a quarter of the threads go on.
fn merge_team(t: u32, own: State, team: u32) -> State {
    var state = own;
    if team > 1u {
        let lane = t & (team - 1u);
        workgroupBarrier();
        states[t] = state;
        for (var width = team; width > 1u; width >>= 2u) {
            let left = max(width >> 2u, 1u);
            workgroupBarrier();
            // FXC would take a loop in here to make the outer one, and its barrier, diverge.
            if lane < left {
                state = merge(state, states[t + left]);
                if width > 2u {
                    state = merge(merge(state, states[t + 2u * left]), states[t + 3u * left]);
                }
                states[t] = state;
            }
        }
        workgroupBarrier();
        state = states[t - lane];
    }
    return state;
}

// naga's HLSL would define the constructor twice, if both `Sums` and `Results` used it.
fn sums_of(run: vec4<Sum>) -> Sums {
    var sums: Sums;
    sums[0] = run;
    return sums;
}
