// Merging the `State`s of a team: adjacent threads, a power of two of them. An operator's file has
// the `State` and its `merge`.

var<workgroup> states: array<State, THREADS>;

// Every thread of the workgroup must call it. At each level, a quarter of the threads go on.
fn merge_team(t: u32, own: State, team: u32) -> State {
    if team == 1u {
        return own;
    }
    let lane = t & (team - 1u);
    var state = own;
    workgroupBarrier();
    states[t] = state;
    for (var width = team; width > 1u; width /= 4u) {
        let left = max(width / 4u, 1u);
        workgroupBarrier();
        if lane < left {
            for (var other = left; other < width; other += left) {
                state = merge(state, states[t + other]);
            }
            states[t] = state;
        }
    }
    workgroupBarrier();
    return states[t - lane];
}
