// Cuts groups of rows into bands of `height`, and lists each one's group, first row and end behind
// their count. The product has `batches` groups from `first_group` on.

fn list(index: u32, entry: vec3<u32>) { d_store(Span(index, 0u, 4u), 0u, vec4<i32>(entry.xyzz)); }

// Gives how many bands these groups have. If it `lists` them, that is from entry `index` on.
fn cut(groups: vec2<u32>, first: u32, index: u32, lists: bool) -> u32 {
    var count = 0u;
    var row = first;
    for (var group = groups[0]; group < groups[1]; group++) {
        let end = max(end_of(group), row);
        let own = select((end - row + params.height - 1u) / params.height, 0u, group < params.first_group);
        for (var i = 0u; lists && i < own; i++) {
            list(index + count + i, vec3(group - params.first_group, row + i * params.height, end));
        }
        count += own;
        row = end;
    }
    return count;
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32) {
    let groups = share_of(t, params.first_group + params.batches);
    let row = reach(t, groups).before;
    let bands = scan(t, cut(groups, row, 0u, false), false);
    cut(groups, row, 1u + bands.before, true);
    if t == 0u {
        list(0u, vec3(bands.all));
    }
}
