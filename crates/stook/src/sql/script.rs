//! Cuts a script into its statements.

use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The statements of a script, each with the number of the line on which its text starts. A script
/// whose quotes or comments do not close is one statement, whose error says so.
pub fn statements(script: &str) -> Vec<(usize, &str)> {
    let Ok(tokens) = Tokenizer::new(&DuckDbDialect, script).tokenize_with_location() else {
        return vec![(1, script)];
    };
    let (mut line, mut column) = (1, 0);
    // A token's place is a line and a column of characters.
    let mut offsets = script.char_indices().map(|(offset, character)| {
        let place = (line, column + 1);
        (line, column) = if character == '\n' { (line + 1, 0) } else { place };
        (place, offset)
    });
    let (mut found, mut start, mut has_words) = (Vec::new(), (1, 0), false);
    for token in tokens.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))) {
        let place = (token.span.start.line, token.span.start.column);
        if token.token != Token::SemiColon {
            has_words = true;
        } else if let Some((_, end)) = offsets.find(|it| it.0 == place) {
            found.extend(std::mem::take(&mut has_words).then(|| (start.0, &script[start.1..end])));
            start = (place.0 as usize, end + 1);
        }
    }
    found.extend(has_words.then(|| (start.0, &script[start.1..])));
    found
}
