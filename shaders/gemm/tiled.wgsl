// The tiled kernel. A family supplies the entry point, a `main_loop`, and a loader for each factor.
//
// A loader is all that a main loop knows of factor x. `x_fetch_edge` brings this thread's share of
// the last tile of K, and then `x_fetch` that of any whole tile. After `x_decode` it is in `x_copies`.

// The row of a factor that a tile starts at, and how many the factor has.
fn a_origin(work: Work) -> u32 { return work.m; }
fn b_origin(work: Work) -> u32 { return work.n; }
fn a_extent(work: Work) -> u32 { return work.end; }
fn b_extent(work: Work) -> u32 { return params.n; }

// Where it finds a row. Only rows that lie along K are gathered.
fn a_row(row: u32) -> u32 { return loaded_row(row); }
fn b_row(row: u32) -> u32 { return row; }

fn run_block(t: u32, group: vec3<u32>) {
    if is_spare(group) {
        return;
    }
    let work = work_of(group);
    if work.k_tiles > 0u {
        main_loop(t, work);
    }
    store_tile(t, work);
}
