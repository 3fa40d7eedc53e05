//! The two things that WGSL lacks: generics, and a way to demand that a loop be unrolled.

use std::collections::HashMap;

use crate::base::error::{Result, error};

/// Replaces whole words, and whole `_`-separated parts of words: with `x → a`, `x_load` becomes
/// `a_load` and `X_BITS` becomes `A_BITS`.
pub(super) fn instantiate(text: &str, names: &[(&str, &str)]) -> String {
    let pieces = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    let replace = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let found = names.iter().find_map(|&(from, to)| match word {
            _ if word == from => Some(to.to_owned()),
            _ if word == from.to_uppercase() => Some(to.to_uppercase()),
            _ => None,
        });
        found.map_or_else(|| piece.to_owned(), |new| new + &piece[word.len()..])
    };
    pieces.map(replace).collect()
}

/// Expands each `for (var i = 0u; i < BOUND; i++) {` that follows a line `// unroll`, or
/// `// unroll if FLAG` where the text has `const FLAG = true;`. The bound is a literal or a
/// `const NAME = 4u;` of the text, and the loop ends at its own indentation.
pub(super) fn unroll(text: &str) -> Result<String> {
    let lines: Vec<&str> = text.lines().collect();
    let constants = lines
        .iter()
        .filter_map(|line| line.strip_prefix("const ")?.strip_suffix(';')?.split_once(" = "));
    let mut expanded = String::with_capacity(2 * text.len());
    expand(&lines, &constants.collect(), &mut expanded)?;
    Ok(expanded)
}

fn expand(mut lines: &[&str], constants: &HashMap<&str, &str>, out: &mut String) -> Result<()> {
    while let [line, rest @ ..] = lines {
        let is_set = |(_, flag): &(&str, &str)| constants.get(flag) == Some(&"true");
        let marker = line.split_once(" if ").filter(is_set).map_or(*line, |(start, _)| start);
        let Some(indent) = marker.strip_suffix("// unroll") else {
            out.extend([line, "\n"]);
            lines = rest;
            continue;
        };
        let parse = || {
            let (variable, test) =
                rest.first()?.trim().strip_prefix("for (var ")?.split_once(" = 0u; ")?;
            let bound = test.split_once(" < ")?.1.split_once(';')?.0;
            let count: u32 =
                constants.get(bound).unwrap_or(&bound).strip_suffix('u')?.parse().ok()?;
            let end = rest.iter().position(|line| line.strip_prefix(indent) == Some("}"))?;
            Some((variable, count, end))
        };
        let (variable, count, end) =
            parse().ok_or_else(|| error!(Internal, "cannot unroll {:?}", rest.first()))?;
        for value in 0..count {
            out.push_str(&format!("{indent}{{ const {variable} = {value}u;\n"));
            expand(&rest[1..end], constants, out)?;
            out.extend([indent, "}\n"]);
        }
        lines = &rest[end + 1..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_parts_of_names_are_replaced() {
        let text =
            instantiate("x_max(X_BITS, params.x, 0x1u, xy) × ty", &[("x", "a"), ("ty", "f16")]);
        assert_eq!(text, "a_max(A_BITS, params.a, 0x1u, xy) × f16");
    }

    #[test]
    fn marked_loops_are_expanded() {
        let marked = "// unroll\nfor (var i = 0u; i < N; i++) {\n    f(i);\n}\n";
        let expanded =
            "const N = 2u;\n{ const i = 0u;\n    f(i);\n}\n{ const i = 1u;\n    f(i);\n}\n";
        assert_eq!(unroll(&format!("const N = 2u;\n{marked}")).unwrap(), expanded);
        assert!(unroll(marked).is_err());
        for flag in [false, true] {
            let text = format!(
                "const F = {flag};\nconst N = 2u;\n{}",
                marked.replace("unroll", "unroll if F")
            );
            assert_eq!(unroll(&text).unwrap().ends_with(expanded), flag);
        }
    }
}
