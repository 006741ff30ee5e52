//! Tells files apart by their first bytes.

/// The first bytes of a journal.
pub const JOURNAL_MAGIC: &[u8; 8] = b"C2CJOURN";

/// Recognises a file that users give us by mistake. Returns what it is and what to do about that,
/// in words that follow "it is".
pub fn mistaken_file(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x1f, 0x8b, ..] => "a gzip file: unpack it first",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "an xz file: unpack it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file: unpack it first",
        [b'B', b'Z', b'h', ..] => "a bzip2 file, such as `perf archive` makes: unpack it first",
        [b'P', b'K', 3, 4, ..] => "a zip file: unpack it first",
        [0x7f, b'E', b'L', b'F', ..] => "an ELF file. To profile a program: c2c-live -- PROGRAM",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            "text in UTF-32. Convert it with `iconv -f UTF-32 -t UTF-8`"
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            "text in UTF-16, as PowerShell's `>` writes it. Convert it with `iconv -f UTF-16 -t UTF-8`"
        }
        [b'{', 0, 1..=0x7f, 0, ..] => {
            "text in UTF-16. Convert it with `iconv -f UTF-16LE -t UTF-8`"
        }
        [0, b'{', 0, 1..=0x7f, ..] => {
            "text in UTF-16. Convert it with `iconv -f UTF-16BE -t UTF-8`"
        }
        _ => return None,
    })
}
