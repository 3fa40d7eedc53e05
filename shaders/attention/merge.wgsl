// Joins the slices of each row, in a fixed order. A team of threads takes a run of four columns.

struct State {
    sums: vec4<f32>,
    statistics: Statistics,
}

fn merge(a: State, b: State) -> State {
    let most = max(a.statistics.most, b.statistics.most);
    let shares = decay_f32(most - vec4(a.statistics.most, b.statistics.most, most, most));
    let total = a.statistics.total * shares[0] + b.statistics.total * shares[1];
    return State(a.sums * shares[0] + b.sums * shares[1], Statistics(most, total));
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let pitch = slice_pitch();
    let runs = pitch / 4u - 1u;
    let index = (params.first_block + group.x) * (THREADS / params.team) + t / params.team;
    let own = min(index, params.batches * params.heads * params.m * runs - 1u);
    let row = own / runs % params.m;
    let column = own % runs * 4u;
    batch = own / runs / params.m;

    var state = State(vec4(0.0), Statistics(LOWEST, 0.0));
    for (var slice = t % params.team; slice < params.slices; slice += params.team) {
        let found = stored_at(Span(row, (slice + 1u) * pitch - 4u, 4u));
        let sums = stored_at(Span(row, slice * pitch + column, 4u));
        state = merge(state, State(sums, Statistics(found[0], found[1])));
    }
    state = merge_team(t, state, params.team);
    if own == index && t % params.team == 0u {
        let factor = end_row(row, state.statistics, column == 0u);
        finish_run(Span(row, column, min(params.value_width - column, 4u)), state.sums * factor);
    }
}
