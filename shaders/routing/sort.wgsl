// Sorts M tokens' K choices of N experts, stably. Workgroup e places those of expert e, and workgroup
// N those that name none. Each counts what goes before its own, so none waits for another.

fn choice_at(index: u32) -> Span { return Span(index / params.k, index % params.k, 1u); }

fn expert_of(choice: Span) -> u32 { return min(bitcast<u32>(indices_at(choice)[0]), params.n); }

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let expert = group.x;
    let own = share_of(t, params.m * params.k);
    var earlier = 0u;
    var equal = 0u;
    for (var index = own[0]; index < own[1]; index++) {
        let chosen = expert_of(choice_at(index));
        earlier += u32(chosen < expert);
        equal += u32(chosen == expert);
    }
    let start = scan(t, earlier, false).all;
    let ranks = scan(t, equal, false);
    let exists = expert < params.n;
    if t == 0u && exists {
        ends_store(Span(0u, expert, 1u), 0u, vec4(i32(start + ranks.all)));
    }
    var row = start + ranks.before;
    for (var index = own[0]; index < own[1] && equal > 0u; index++) {
        let choice = choice_at(index);
        if expert_of(choice) == expert {
            d_store(Span(0u, row, 1u), 0u, vec4(select(-1, i32(choice.row), exists)));
            indices_store(choice, 0u, vec4(select(-1, i32(row), exists)));
            row++;
            equal--;
        }
    }
}
