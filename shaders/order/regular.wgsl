// Row i of A makes row i of D, and all of that is stored. `order/irregular` is the other way.

fn loaded_row(row: u32) -> u32 { return row; }
fn is_spare(group: vec3<u32>) -> bool { return false; }

// Every product's sums leave through here. Those of a split's slices lie below one another.
fn store_sums(slice: u32, row: u32, column: u32, count: u32, run: vec4<Sum>) {
    finish(Span(slice * params.m + row, column / SUM_PARTS, count / SUM_PARTS), parts_of(run));
}
