// Each row of a copy comes from the row of a table that its index names if it GATHERS, and else goes
// there. The indices are not trusted. A dispatch has `own_rows` of the table, from `first_row` on.

// Like any negative index, it is past the end of every table.
const NOWHERE = 0xffffffffu;

fn named_row(row: u32) -> u32 {
    if row >= params.m {
        return NOWHERE;
    }
    return bitcast<u32>(indices_at(Span(row, 0u, 1u))[0]);
}

fn source_rows() -> u32 { return select(params.m, params.own_rows, GATHERS); }
fn target_rows() -> u32 { return select(params.own_rows, params.m, GATHERS); }

fn source_row(row: u32) -> u32 { return select(row, named_row(row) - params.first_row, GATHERS); }

fn target_row(row: u32) -> u32 {
    let index = named_row(row);
    // The first part of the table answers for the indices that no part has.
    let is_own = index - params.first_row < params.own_rows
        || (index >= params.all_rows && params.first_row == 0u);
    return select(index - params.first_row, select(NOWHERE, row, is_own), GATHERS);
}
