//! The raw words of our command line, for the few cases that clap cannot parse by itself.

use std::ffi::OsString;

pub fn is_verbose(word: &OsString) -> bool {
    word == "-v" || word == "--verbose"
}

/// Returns the subcommand and all the words after it.
pub fn words_from_subcommand() -> impl Iterator<Item = OsString> {
    std::env::args_os().skip(1).skip_while(is_verbose)
}
