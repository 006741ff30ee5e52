//! SARIF 2.1.0, which code-review tools show as notes on lines of source.

use std::io::{self, Write};

use c2c_model::{Location, Text, Verdict, sentence};
use c2c_report::{Access, Finding, Line, Report};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::display::PAGE;
use crate::{edits, words};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const MAX_FINDINGS: usize = 500;
const MAX_ACCESSES: usize = 6;

struct Rule {
    id: &'static str,
    level: &'static str,
    title: &'static str,
    meaning: &'static str,
    help: &'static str,
}

const ACCESS: Rule = Rule {
    id: "contended-access",
    level: "note",
    title: "An access to a contended cache line",
    meaning: "This line uses a cache line that CPUs keep taking from each other.",
    help: "The result at the data's declaration gives the verdict and the cure.",
};

fn rule(verdict: Verdict) -> Rule {
    let id = verdict.key();
    match verdict {
        Verdict::FalseSharing => Rule {
            id,
            level: "warning",
            title: "False sharing of a cache line",
            meaning: "Threads use different bytes of one cache line. Another layout would end the \
                transfers.",
            help: "Put the fields that different threads write on separate cache lines, by padding \
                or aligning them. The result's message gives the layout.",
        },
        Verdict::Mixed => Rule {
            id,
            level: "warning",
            title: "Both false and true sharing of a cache line",
            meaning: "Threads use both the same and different bytes of one cache line. Another \
                layout would end some transfers.",
            help: "Move the fields that threads do not share to cache lines of their own, and then \
                share the rest less often. The result's message gives the layout.",
        },
        Verdict::TrueSharing => Rule {
            id,
            level: "note",
            title: "True sharing of a cache line",
            meaning: "Threads use the same bytes of one cache line. No layout would end the \
                transfers.",
            help: "Padding will not help. Give each thread a copy of its own, or write the shared \
                data less often.",
        },
        Verdict::Unconfirmed => Rule {
            id,
            level: "note",
            title: "Suspected sharing of a cache line",
            meaning: "Threads may be taking this cache line from each other. There is too little \
                evidence to say.",
            help: "Profile for longer, with watchpoints, and with no debugger attached.",
        },
    }
}

/// Writes a report as a SARIF log. `in_repository` gives a source file's path from the repository's
/// root, if the file is in there.
pub fn write(
    report: &Report,
    in_repository: &dyn Fn(&str) -> Option<String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let log = Log { report, in_repository };
    let findings = report.findings.iter().enumerate().take(MAX_FINDINGS);
    let (own, of_accesses): (Vec<_>, Vec<_>) =
        findings.map(|(index, it)| log.results(index, it)).unzip();
    let verdicts =
        [Verdict::FalseSharing, Verdict::Mixed, Verdict::TrueSharing, Verdict::Unconfirmed];
    let rules = verdicts.map(rule).into_iter().chain([ACCESS]).map(|rule| {
        json!({
            "id": rule.id,
            "shortDescription": { "text": rule.title },
            "fullDescription": { "text": rule.meaning },
            "help": { "text": rule.help },
            "defaultConfiguration": { "level": rule.level },
        })
    });
    let left_out = report.findings.len().checked_sub(MAX_FINDINGS).filter(|more| *more > 0);
    let notes = (report.blind.iter().filter_map(|_| Some(("error", words::caveat(report)?))))
        .chain(left_out.map(|more| ("warning", format!("{more} smaller findings are left out."))))
        .chain(words::notes(report).into_iter().map(|note| ("note", note.into())))
        .map(|(level, text)| json!({ "level": level, "message": message(&text) }));
    let results = [own, of_accesses.concat()].concat();
    let run = json!({
        "tool": { "driver": {
            "name": "c2c-live",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Vec::from_iter(rules),
        } },
        // Without results, a run that could not see would pass for a clean one.
        "invocations": [{
            "executionSuccessful": report.blind.is_none(),
            "toolExecutionNotifications": Vec::from_iter(notes),
        }],
        "results": results,
    });
    let log = json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

struct Log<'a> {
    report: &'a Report,
    in_repository: &'a dyn Fn(&str) -> Option<String>,
}

impl Log<'_> {
    /// Returns one result at the declaration, and one at each other access, since most tools mark
    /// only a result's first location.
    fn results(&self, index: usize, finding: &Finding) -> (Value, Vec<Value>) {
        let line = words::worst_line(self.report, index);
        let (headline, cures) =
            (sentence(&words::headline(self.report, finding, line)), words::cures(finding));
        let edits = || cures.iter().flat_map(|cure| &cure.edits);
        let declared = edits().filter_map(|it| {
            Some((it.declared.as_ref()?, format!("`{}` is declared here.", it.name)))
        });
        let declared = declared
            .chain(finding.declared.iter().map(|it| (it, "The data is declared here.".into())));
        let accesses =
            line.map(|line| line.locations()).unwrap_or_default().into_iter().take(MAX_ACCESSES);
        let accesses: Vec<_> = accesses.map(|(place, all)| (place, access_words(&all))).collect();
        let mut places: Vec<_> = declared.chain(accesses.iter().cloned()).collect();
        places.dedup_by_key(|(place, _)| *place);
        places.sort_by_cached_key(|(place, _)| (self.in_repository)(&place.path).is_none());

        let mut text = vec![format!("{headline}.")];
        text.extend(cures.iter().map(|cure| cure.text.to_string()));
        text.extend(edits().map(|edit| {
            let rows = edits::both(edit, line.and_then(|line| line.language), PAGE);
            rows.into_iter().map(|(_, row)| row).join("\n")
        }));
        let mut locations = places.iter().zip(0..).map(|((place, words), id)| {
            json!({ "id": id, "physicalLocation": self.physical(place), "message": message(words) })
        });
        // GitHub refuses a whole log if one result has no file, so the program stands in for its
        // source.
        let in_program = || {
            json!({
                "physicalLocation": self.physical(&Location { path: self.program(finding, line), line: 1 }),
                "logicalLocations": [{ "name": words::subject(finding), "kind": "variable" }],
            })
        };
        let Rule { id, level, .. } = rule(finding.verdict);
        let mut own = json!({
            "ruleId": id,
            "level": level,
            "message": message(&text.join("\n\n")),
            "locations": [locations.next().unwrap_or_else(in_program)],
            "relatedLocations": Vec::from_iter(locations),
            "properties": {
                "wastePercent": finding.waste_percent,
                "falsePercent": finding.false_percent,
            },
        });
        if let Some(id) = &finding.id {
            own["partialFingerprints"] = json!({ "findingId/v1": id });
        }
        let others =
            accesses.iter().filter(|it| places.first().is_some_and(|first| first.0 != it.0));
        let others = others.map(|(place, words)| {
            json!({
                "ruleId": ACCESS.id,
                "level": ACCESS.level,
                "message": message(&format!("{words} {headline}.")),
                "locations": [{ "physicalLocation": self.physical(place) }],
            })
        });
        (own, others.collect())
    }

    /// Returns the path of the executable that has most of a finding, or else of a file that its
    /// code is in.
    fn program(&self, finding: &Finding, line: Option<&Line>) -> Text {
        let of_code = || {
            let name = line?.accesses.iter().find_map(|access| access.object_file.as_ref())?;
            let mut paths = self.report.binaries.iter().map(|binary| &binary.path);
            Some(paths.find(|path| path.file_name() == &**name).unwrap_or(name))
        };
        let path = finding.main_blame().map(|blame| &blame.path).or_else(of_code);
        path.filter(|path| !path.is_empty()).cloned().unwrap_or("unknown-program".into())
    }

    fn physical(&self, Location { path, line }: &Location) -> Value {
        let file = match (self.in_repository)(path) {
            Some(own) => json!({ "uri": encoded(&own), "uriBaseId": "%SRCROOT%" }),
            None if path.starts_with('/') => json!({ "uri": format!("file://{}", encoded(path)) }),
            None => json!({ "uri": encoded(path) }),
        };
        json!({ "artifactLocation": file, "region": { "startLine": line.max(&1) } })
    }
}

fn access_words(accesses: &[&Access]) -> String {
    let write = accesses.iter().find(|access| access.writes());
    let field = write.or(accesses.first()).and_then(|access| access.field.as_ref());
    let field = field.map_or("the cache line".into(), |field| format!("`{field}`"));
    format!("This line {} {field}.", if write.is_some() { "writes" } else { "reads" })
}

/// Makes a message, and escapes what SARIF would read as a link, `[text](target)`, or as a
/// placeholder, `{0}`.
fn message(text: &str) -> Value {
    json!({ "text": text.replace("](", "] (").replace('{', "{{").replace('}', "}}") })
}

fn encoded(path: &str) -> String {
    utf8_percent_encode(path, IN_A_PATH).to_string()
}
