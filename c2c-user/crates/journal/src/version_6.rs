//! The reader of version 6, which is frozen: nothing here may change.
//!
//! That version has postcard's encoding, in which fields have no numbers and simply follow each
//! other. The first messages of version 7 number the same fields in the same order. So all that is
//! needed to turn an entry into such a message is its layout, and the model's types can change
//! freely.

use Encoding::*;
use postcard::take_from_bytes;

/// How postcard has encoded a value.
#[derive(Clone, Copy)]
enum Encoding {
    /// An integer of several bytes, or the index of a variant that holds nothing.
    Number,
    /// A `u8` or a `bool`.
    Byte,
    SignedByte,
    Float,
    /// A length, and then so many bytes.
    Text,
    /// The variant of an `OsString`, and then its text.
    Path,
    /// Seconds and nanoseconds, of a duration or of a date.
    Seconds,
    Maybe(&'static Encoding),
    List(&'static Encoding),
    Struct(&'static [Encoding]),
    /// The fields of each variant.
    Enum(&'static [&'static [Encoding]]),
}

const ENTRY: Encoding = Enum(&[&[Seconds, RUN], &[OBSERVATION], &[RUN], &[NAMES]]);
const PAIR: Encoding = Struct(&[Number, Number]);
const NAME: Encoding = Maybe(&Text);

const RUN: Encoding = Struct(&[
    Text,
    Number,
    PAIR,
    List(&Number),
    List(&Text),
    TOPOLOGY,
    Maybe(&Seconds),
    List(&Text),
    Byte,
    Byte,
    Number,
    CACHES,
    PAIR,
    NAME,
    HOST,
    Maybe(&Seconds),
]);
const TOPOLOGY: Encoding = Struct(&[List(&Struct(&[Number, List(&Number), List(&PAIR)]))]);
const CACHES: Encoding =
    Struct(&[List(&Struct(&[Number; 3])), Struct(&[Maybe(&Seconds); 3]), Maybe(&Seconds)]);
const HOST: Encoding = Struct(&[NAME, Struct(&[NAME, Maybe(&Number), NAME])]);

const OBSERVATION: Encoding = Enum(&[&[BATCH], &[], &[Byte], &[Seconds]]);
const BATCH: Encoding = Struct(&[
    Number,
    List(&EVENT),
    List(&ROW),
    List(&VISIT),
    SAMPLES,
    SAMPLES,
    Struct(&[Number; 32]),
]);
const SAMPLES: Encoding = Struct(&[Number; 5]);
const EVENT: Encoding = Struct(&[Number, Number, Number, EVENT_KIND]);
const EVENT_KIND: Encoding =
    Enum(&[&[Number; 2], &[Text], &[Text], &[MAPPING], &[List(&PAIR)], &[]]);
const MAPPING: Encoding =
    Struct(&[Number, Number, Number, Byte, Byte, Enum(&[&[FILE], &[], &[], &[]])]);
const FILE: Encoding = Struct(&[Struct(&[Number; 3]), Path, NAME]);
const ROW: Encoding = Struct(&[
    Number, Number, Number, Number, Number, Number, STACK, STACK, Number, Number, SAMPLED,
]);
const STACK: Encoding = Maybe(&Struct(&[List(&Number)]));
const SAMPLED: Encoding =
    Enum(&[&[OPERAND], &[OPERAND], &[], &[], &[], HARDWARE, &[], &[], &[OPERAND, Number]]);
const HARDWARE: &[Encoding] = &[Number, Number, Number, Maybe(&Number)];
const OPERAND: Encoding = Struct(&[Number, Byte, Number, Number]);
const VISIT: Encoding =
    Struct(&[Number, Number, Number, Number, List(&WINDOW), Float, Struct(&[Float; 2])]);
const WINDOW: Encoding =
    Struct(&[List(&ARMED), Number, List(&Struct(&[Byte, Number])), Byte, List(&HIT)]);
const ARMED: Encoding = Struct(&[Enum(&[&[Number], &[Number]]), Number, Number]);
const HIT: Encoding = Struct(&[
    Number,
    Number,
    Number,
    Number,
    Number,
    STACK,
    STACK,
    OPERAND,
    Byte,
    Maybe(&Number),
    Struct(&[Byte, Number, Byte]),
]);

const NAMES: Encoding = Struct(&[
    List(&Struct(&[CODE, CODE_NAME])),
    List(&Struct(&[List(&CODE), List(&ORIGIN)])),
    List(&Struct(&[DATA_QUERY, DATA_NAME])),
    List(&Text),
    List(&Struct(&[CODE, Struct(&[NAME, Number, Number, List(&INSTRUCTION)])])),
]);
const CODE: Encoding = Enum(&[&[FILE, Number], &[Number; 2], &[Number]]);
const CODE_NAME: Encoding = Struct(&[
    NAME,
    NAME,
    List(&Text),
    Maybe(&Byte),
    Number,
    Maybe(&Number),
    NAME,
    Maybe(&Number),
    Byte,
    NAME,
    Byte,
    TEXT_AND_NUMBER,
    TEXT_AND_NUMBER,
    Maybe(&Seconds),
    Maybe(&Number),
]);
/// A build, or a place in a source file.
const TEXT_AND_NUMBER: Encoding = Maybe(&Struct(&[Text, Number]));
const ORIGIN: Encoding = Struct(&[CODE, Struct(&[Byte, Number])]);
const INSTRUCTION: Encoding = Struct(&[Number, Byte, Text, NAME]);
const DATA_QUERY: Encoding =
    Struct(&[Number, Enum(&[&[Maybe(&MAPPING)], &[], &[]]), Maybe(&Number), List(&ACCESS)]);
const ACCESS: Encoding = Struct(&[SignedByte, Maybe(&Byte), Maybe(&CODE), List(&ORIGIN)]);
const DATA_NAME: Encoding = Struct(&[
    Byte,
    List(&Text),
    Maybe(&Number),
    List(&Struct(&[Maybe(&FIELD)])),
    List(&Struct(&[Byte, Byte, FIELD])),
    NAME,
    TEXT_AND_NUMBER,
    Maybe(&Struct(&[Number, Maybe(&Number)])),
    Byte,
    List(&Struct(&[Text, Struct(&[Number, Text, List(&PAIR)])])),
    Struct(&[List(&RECORD), List(&Struct(&[Byte, List(&Struct(&[Maybe(&Number), CONTAINER]))]))]),
]);
const FIELD: Encoding = Struct(&[List(&Struct(&[Text, Byte, List(&STEP), NAME, Maybe(&Number)]))]);
const STEP: Encoding = Enum(&[&[Text], &[Maybe(&Number)], &[Number]]);
const RECORD: Encoding =
    Struct(&[Text, Byte, Number, TEXT_AND_NUMBER, Number, Number, List(&MEMBER)]);
const MEMBER: Encoding = Struct(&[DECLARATION, Number, Number, Number, Number]);
const DECLARATION: Encoding = Struct(&[Text, Text, Text, TEXT_AND_NUMBER]);
const CONTAINER: Encoding =
    Enum(&[&[DECLARATION, Number, Number], &[Number; 2], &[ARRAY], &[Text, Number, Byte]]);
const ARRAY: Encoding = Struct(&[Text, Number, Maybe(&Number), Maybe(&Number)]);

/// Takes one entry off the input, and returns it as version 7 has it, or `None` if it is damaged.
pub fn upgrade(input: &mut &[u8]) -> Option<Vec<u8>> {
    let mut field = Vec::new();
    copy(&ENTRY, 1, input, &mut field)?;
    // An entry is a field's length and body, without the byte that gives the field's number.
    Some(field.split_off(1))
}

/// Takes a value off the input, and writes it as the field with that number.
fn copy(layout: &Encoding, field: u64, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    // Protocol Buffers have these kinds of field.
    let [integer, float, sized] = [0, 1, 2].map(|kind| field << 3 | kind);
    let mut body = Vec::new();
    let (key, number) = match layout {
        Number => (integer, take_number(input)?),
        Byte => (integer, (*input.split_off_first()?).into()),
        SignedByte => {
            let signed = i64::from(input.split_off_first()?.cast_signed());
            (integer, (signed << 1 ^ signed >> 63).cast_unsigned())
        }
        Seconds => {
            let whole = take_number(input)?.saturating_mul(1_000_000_000);
            (integer, whole.saturating_add(take_number(input)?))
        }
        Float => {
            put_number(float, out)?;
            out.extend(input.split_off(..8)?);
            return Some(());
        }
        Path => return take_number(input).and_then(|_| copy(&Text, field, input, out)),
        Maybe(item) | List(item) => {
            return (0..take_number(input)?).try_for_each(|_| copy(item, field, input, out));
        }
        Text => {
            let length = take_number(input)?;
            body.extend(input.split_off(..length as usize)?);
            (sized, length)
        }
        Struct(fields) => {
            fields.iter().zip(1..).try_for_each(|(it, at)| copy(it, at, input, &mut body))?;
            (sized, body.len() as u64)
        }
        Enum(variants) => {
            let index = take_number(input)?;
            copy(&Struct(variants.get(index as usize)?), index + 1, input, &mut body)?;
            (sized, body.len() as u64)
        }
    };
    put_number(key, out).and(put_number(number, out)).map(|()| out.append(&mut body))
}

fn take_number(input: &mut &[u8]) -> Option<u64> {
    let (number, rest) = take_from_bytes(input).ok()?;
    *input = rest;
    Some(number)
}

fn put_number(number: u64, out: &mut Vec<u8>) -> Option<()> {
    prost::encode_length_delimiter(number as usize, out).ok()
}
