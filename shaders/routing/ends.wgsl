// Where groups end, within the M rows from `first_row` on that a dispatch has. The ends are not
// trusted. A group starts at the greatest end before it, so no two share a row.

fn end_of(group: u32) -> u32 {
    let end = max(indices_at(Span(0u, group, 1u))[0], i32(params.first_row));
    return min(u32(end) - params.first_row, params.m);
}

// The greatest end before this thread's groups, and of all.
fn reach(t: u32, groups: vec2<u32>) -> Scan {
    var greatest = 0u;
    for (var group = groups[0]; group < groups[1]; group++) {
        greatest = max(greatest, end_of(group));
    }
    return scan(t, greatest, true);
}
