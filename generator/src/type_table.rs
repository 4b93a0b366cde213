//! The table in docs/ops.md of the types that each op takes.

use crate::Result;
use crate::declarations::Op;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- end of generated -->";
/// The words of a declaration that fill each column.
const COLUMNS: [&str; 5] = ["floats", "integers", "bools", "64-bit types", "blocks"];

/// What the op has in each column.
fn cells(op: &Op) -> Result<[&'static str; 5]> {
    let mut cells = [""; _];
    for words in
        op.types().replace("i8 and u8", "bytes").trim_end_matches('.').replace(" and ", ", ").split(", ")
    {
        match (words, COLUMNS.iter().position(|column| *column == words)) {
            (_, Some(column)) => cells[column] = "yes",
            ("any", _) => cells = ["yes"; _],
            ("u8", _) => cells[1] = "u8",
            ("bytes", _) => cells[1] = "i8 u8",
            ("i32", _) => cells[1] = "i32",
            _ => {
                return Err(format!(
                    "{}: `{words}` is none of any, u8, i32, i8 and u8, and {COLUMNS:?}",
                    op.name()
                )
                .into());
            }
        }
    }
    Ok(cells)
}

/// The page with a new table between its two marks. Ops that take and give the same share a row.
pub fn put_into(page: &str, ops: &[Op]) -> Result<String> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for op in ops {
        rows.entry((Reverse(cells(op)?), op.outcome.words)).or_default().push(format!("`{}`", op.name()));
    }
    let mut table = format!("| ops | {} | result |\n|---|{}---|\n", COLUMNS.join(" | "), ":-:|".repeat(5));
    for ((Reverse(cells), result), names) in rows {
        table += &format!("| {} | {} | {result} |\n", names.join(" "), cells.join(" | "));
    }
    let (before, rest) = page.split_once(START).ok_or(format!("docs/ops.md lacks {START}"))?;
    let (_, after) = rest.split_once(END).ok_or(format!("docs/ops.md lacks {END}"))?;
    Ok(format!("{before}{START}{table}{END}{after}"))
}
