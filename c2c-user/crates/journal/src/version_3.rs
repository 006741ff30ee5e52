//! Version 3 of the format, whose names know nothing of callers.

use c2c_model::{self as model, *};

use crate::entry::Entry;
use crate::version_4::{Run, run};
use crate::{earlier, transcript};

pub type Transcript =
    (Vec<(Code, (CodeName, Option<AccessKind>))>, Vec<(DataQuery, DataName)>, Vec<Text>);
/// Without its operand's kind, which version 1 lacks.
pub type CodeName =
    ([Option<Text>; 2], Vec<Text>, Option<u8>, bool, Option<Language>, Option<Text>);
pub type DataQuery = (Address, DataPlace, Vec<(i8, Option<u8>, Option<Code>)>);
pub type DataName =
    (bool, Vec<Text>, Option<u64>, Vec<Option<FieldName>>, Vec<PlacedField>, Option<Text>);

pub fn upgrade(old: earlier::Entry<Run, Observation, Transcript>) -> Entry<'static> {
    old.upgrade(run, transcript)
}

pub fn transcript((code, data, notes): Transcript) -> transcript::Transcript {
    transcript::Transcript {
        code: code.into_iter().map(|(code, (name, kind))| (code, code_name(name, kind))).collect(),
        data: data.into_iter().map(|(query, name)| (data_query(query), data_name(name))).collect(),
        notes,
        ..transcript::Transcript::default()
    }
}

fn code_name(old: CodeName, operand_kind: Option<AccessKind>) -> model::CodeName {
    let ([symbol, source], inlined_into, operand_size, in_library, language, unnamed) = old;
    let author = if in_library { Author::Library } else { Author::of(symbol.as_deref(), None) };
    model::CodeName {
        is_lock: author != Author::User && symbol.as_deref().is_some_and(mentions_lock),
        symbol,
        source,
        inlined_into,
        operand_size,
        author,
        language,
        unnamed,
        operand_kind,
        ..model::CodeName::default()
    }
}

fn data_query((line, place, accesses): DataQuery) -> model::DataQuery {
    let access = |(offset, size, code)| FieldQuery { offset, size, code, origins: Vec::new() };
    model::DataQuery {
        line,
        place,
        pid: None,
        accesses: accesses.into_iter().map(access).collect(),
    }
}

pub fn data_name(old: DataName) -> model::DataName {
    let (global, objects, object_bytes, accessed, fields, unnamed) = old;
    model::DataName {
        global,
        objects,
        object_bytes,
        accessed,
        fields,
        unnamed,
        ..model::DataName::default()
    }
}
