// Each row of a copy goes to the same row of D.

fn source_rows() -> u32 { return params.m; }
fn source_row(row: u32) -> u32 { return row; }
fn put(span: Span, sums: Sums) { finish(span, sums); }
