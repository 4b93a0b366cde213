//! Filling lines to the project's width.

/// The longest line.
pub const COLUMNS: usize = 110;

/// Puts as many pieces on each line as fit. The first line starts with `first`, and the others with `indent`.
pub fn fill<'a>(first: &str, indent: &str, pieces: impl Iterator<Item = &'a str>) -> String {
    let mut lines = vec![first.to_owned()];
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if line == first || line.len() + piece.trim_end().len() <= COLUMNS => *line += piece,
            _ => lines.push(format!("{indent}{piece}")),
        }
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

/// Fills each paragraph behind a margin such as `/// `. Code in backticks stays on one line.
pub fn paragraphs(margin: &str, text: &str) -> String {
    let fill_one = |paragraph: &str| {
        let (paragraph, mut in_code) = (paragraph.replace('\n', " "), false);
        let words = paragraph.split_inclusive(|letter| {
            in_code ^= letter == '`';
            letter == ' ' && !in_code
        });
        fill(margin, margin, words)
    };
    text.split("\n\n").map(fill_one).collect::<Vec<_>>().join(&format!("\n{}\n", margin.trim_end()))
}

/// A C comment. It takes one line if it can.
pub fn c_comment(indent: &str, text: &str) -> String {
    let short = format!("{indent}/** {} */", text.replace('\n', " "));
    if short.len() <= COLUMNS && !text.contains("\n\n") {
        return short;
    }
    format!("{indent}/**\n{}\n{indent} */", paragraphs(&format!("{indent} * "), text))
}

/// A C prototype, whose further lines start under its first parameter.
pub fn c_prototype(line: &str) -> String {
    fill("", &" ".repeat(line.find('(').map_or(0, |at| at + 1)), line.split_inclusive(", "))
}
