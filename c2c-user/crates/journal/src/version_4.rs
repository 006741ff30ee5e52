//! Version 4 of the format, which lacks the host, source paths, declarations and instructions.

use c2c_model::{self as model, *};

use crate::entry::Entry;
use crate::{earlier, transcript, version_2, version_3};

pub type Run = (version_2::Run, Throttled, Option<Text>);
type Transcript = (
    Vec<(Code, CodeName)>,
    Vec<(Vec<Code>, Vec<ArgumentOrigin>)>,
    Vec<(DataQuery, DataName)>,
    Vec<Text>,
);
type CodeName = (
    ([Option<Text>; 2], Vec<Text>, Option<u8>, Author, Option<Language>, Option<Text>),
    (Option<AccessKind>, bool, Option<Text>, bool, Option<Build>),
);
type DataName =
    (version_3::DataName, Option<Build>, Option<Packing>, bool, Vec<(BuildId, FunctionCode)>);

pub fn upgrade(old: earlier::Entry<Run, Observation, Transcript>) -> Entry<'static> {
    old.upgrade(run, transcript)
}

fn transcript((code, origins, data, notes): Transcript) -> transcript::Transcript {
    transcript::Transcript {
        code: code.into_iter().map(|(code, name)| (code, code_name(name))).collect(),
        origins: origins.into_iter().collect(),
        data: data.into_iter().map(|(query, name)| (query, data_name(name))).collect(),
        notes,
        ..transcript::Transcript::default()
    }
}

pub fn run((old, throttled, blind): Run) -> model::Run {
    model::Run { throttled, blind, ..version_2::run(old) }
}

fn code_name((earlier, later): CodeName) -> model::CodeName {
    let ([symbol, source], inlined_into, operand_size, author, language, unnamed) = earlier;
    let (operand_kind, is_lock, inlined_lock, source_is_near, build) = later;
    model::CodeName {
        symbol,
        source,
        inlined_into,
        operand_size,
        author,
        language,
        unnamed,
        operand_kind,
        is_lock,
        inlined_lock,
        source_is_near,
        build,
        ..model::CodeName::default()
    }
}

fn data_name((old, image, packing, in_runtime, excerpts): DataName) -> model::DataName {
    model::DataName { image, packing, in_runtime, excerpts, ..version_3::data_name(old) }
}
