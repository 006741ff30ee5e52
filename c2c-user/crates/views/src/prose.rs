//! Splits a sentence into words and names. Our sentences mark names with backticks, but a name from
//! a target may have backticks of its own, so no view trusts the text on either side of one.

/// A part of a sentence.
pub enum Piece<'a> {
    /// This has only letters, digits and the punctuation of a plain sentence.
    Words(&'a str),
    /// This is to be shown as code, and has no backtick.
    Code(&'a str),
}

pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    for (index, part) in text.split('`').enumerate().filter(|(_, part)| !part.is_empty()) {
        match index % 2 {
            0 => part.split_inclusive(' ').for_each(|word| add_word(word, &mut pieces)),
            _ => pieces.push(Piece::Code(part)),
        }
    }
    pieces
}

fn add_word<'a>(word: &'a str, pieces: &mut Vec<Piece<'a>>) {
    let (own, rest) = word.split_at(word.trim_end_matches([' ', '.', ',', ':', ';']).len());
    let is_plain = |letter: char| letter.is_alphanumeric() || ".,;()%'-+/\"".contains(letter);
    let is_words = own.chars().all(is_plain) && !own.to_lowercase().contains("www.");
    pieces.push(if is_words { Piece::Words(own) } else { Piece::Code(own) });
    pieces.push(Piece::Words(rest));
}
