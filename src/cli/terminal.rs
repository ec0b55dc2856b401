//! Writes to a terminal or a pipe.

use std::fmt::Display;
use std::io::{self, Write};

use tabwriter::TabWriter;

/// Returns whether a terminal would act on a character: a control character, or one that reorders
/// text.
pub fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns untrusted text on one line, with the characters that a terminal would act on escaped.
pub fn escape_line(text: impl Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        if matches!(character, '\n' | '\r' | '\t') {
            line.push(' ');
        } else if is_terminal_control(character) {
            line.extend(character.escape_unicode());
        } else {
            line.push(character);
        }
    }
    line
}

/// Returns one line of a table for `align`. The cells may hold untrusted text.
pub fn table_row(cells: impl IntoIterator<Item = impl Display>) -> String {
    let cells: Vec<String> = cells.into_iter().map(escape_line).collect();
    cells.join("\t") + "\n"
}

/// Returns a table's cell for a value, or a dash if there is no value.
pub fn optional_cell(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Aligns the columns of lines from `table_row`. An empty line starts a new table.
pub fn align(rows: &str) -> io::Result<String> {
    let mut aligned = Vec::new();
    let mut writer = TabWriter::new(&mut aligned);
    writer.write_all(rows.as_bytes())?;
    writer.flush()?;
    Ok(String::from_utf8_lossy(&aligned).into())
}

/// Prints untrusted text as one line on standard output.
pub fn print_line(text: impl Display) -> io::Result<()> {
    print(&(escape_line(text) + "\n"))
}

/// Writes text to standard output as it is. Unlike `print!`, this does not panic on a closed pipe.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// Prints one line on standard error. Unlike `eprintln!`, this does not panic once the terminal is
/// gone.
pub fn print_error(message: impl Display) {
    writeln!(io::stderr(), "quorate: {}", escape_line(message)).ok();
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(
            super::escape_line("é\tb\n\x1b[2J\u{9b}\u{202e}"),
            r"é b \u{1b}[2J\u{9b}\u{202e}"
        );
    }
}
