// Every matrix of the batch has all the rows. `order/groups` is the other way.

fn band_count() -> u32 { return tiles_in(params.m, BLOCK_M); }

fn nth_band(matrix: u32, index: u32) -> Band { return Band(matrix, index * BLOCK_M, params.m); }
