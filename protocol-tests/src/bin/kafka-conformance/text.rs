//! Text that a broker or a driver chose, made fit for a report.

const MAX_CHARACTERS: usize = 2000;

/// `text`, cut if it is too long for a line of a report.
pub(crate) fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        text.truncate(end);
        text.push_str("...");
    }
    text
}

/// Whether a terminal would obey it, or XML forbids it.
pub(crate) fn is_unprintable(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// `text` on one line, with escapes for what [is unprintable](is_unprintable).
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unprintable(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}
