//! Text from a target or a file, which must never act on a terminal.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A string that is safe to print, and cheap to clone. Control characters, and those that reorder
/// or break a line, are spelled out as escapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, description = ""))]
#[serde(from = "String")]
pub struct Text(Arc<str>);

impl Text {
    /// Returns the last part of a path.
    pub fn file_name(&self) -> &str {
        self.rsplit('/').next().unwrap_or_default()
    }
}

impl From<&str> for Text {
    fn from(raw: &str) -> Self {
        let mut text = String::with_capacity(raw.len());
        for c in raw.chars() {
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        Self(text.into())
    }
}

impl From<String> for Text {
    fn from(raw: String) -> Self {
        raw.as_str().into()
    }
}

impl From<&[u8]> for Text {
    fn from(raw: &[u8]) -> Self {
        String::from_utf8_lossy(raw).as_ref().into()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// Returns the text with a capital first letter.
pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

/// Joins items as in "a, b and c". Returns `None` if there are none.
pub fn prose_list(items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items = Vec::from_iter(items);
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) })
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn escapes_newlines_and_invalid_utf8_are_spelled_out() {
        let text = Text::from(&b"a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae \xc3\xa9"[..]);
        assert_eq!(&*text, "a\\u{1b}[2J\\n\u{fffd}\\u{9b}\\u{202e} é");
    }

    #[test]
    fn text_from_json_is_made_printable_too() {
        let text: Text = serde_json::from_str(r#""\u001b]0;title\u0007""#).unwrap();
        assert_eq!(&*text, "\\u{1b}]0;title\\u{7}");
    }
}
