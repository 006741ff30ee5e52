//! Keeps the child's answers, and counts the questions that it has yet to answer.

use std::time::Duration;

use c2c_model::{CodeName, DataNames, LineSize, Text};
use c2c_names_wire::NameAnswer;

use crate::cache::Cache;
use crate::java_lines::JavaLines;
use crate::question::Question;

const REPLACED: &str =
    "JIT code: the JVM replaced this code during the run; a shorter run sees one method";

/// All that the child has reported so far, and the state of the queue of questions.
#[derive(Default)]
pub struct Answers {
    pub known: Cache<Question, NameAnswer>,
    /// Each line's latest name. A new access makes a new question, and the live view would
    /// otherwise lose the line's names until that is answered.
    pub latest: DataNames,
    pub java_lines: JavaLines,
    pub notes: Vec<Text>,
    pub outstanding: usize,
    pub is_awaited: bool,
    /// Whether a download has arrived that the answers do not reflect yet.
    pub has_new_files: bool,
    /// Whether the child was started before a download arrived, and so has to be replaced.
    pub has_stale_child: bool,
    /// The CPU time of every child so far.
    pub cpu_time: Duration,
    /// The processes of the current child.
    pub helpers: Vec<nix::unistd::Pid>,
}

impl Answers {
    /// Records the answer to a question. `answer` is `None` if the question was withdrawn.
    pub fn settle(&mut self, question: Question, answer: Option<NameAnswer>, line: LineSize) {
        self.outstanding -= 1;
        match (&question, answer) {
            (Question::Objects(pid, copies), Some(NameAnswer::Objects(found))) => {
                for (copy, objects) in copies.iter().zip(found) {
                    self.java_lines.add(*pid, copy, objects, line);
                }
            }
            (_, Some(answer)) => {
                let is_jit = question.is_about_jit_code();
                let answer = match (self.known.peek(&question), answer) {
                    (Some(NameAnswer::Code(old)), NameAnswer::Code(new)) if is_jit => {
                        NameAnswer::Code(reconciled(old, new))
                    }
                    (Some(old), NameAnswer::Nothing) => old.clone(),
                    (_, new) => new,
                };
                self.known.answer(&question, answer);
            }
            (_, None) => {}
        }
    }

    /// Forgets a question that nobody has asked lately. Returns whether it did.
    pub fn withdraw_if_unwanted(&mut self, question: &Question) -> bool {
        !matches!(question, Question::Objects(..)) && self.known.withdraw_if_unused(question)
    }

    /// Expires every answer after a download, once no answer from before it is still to come.
    pub fn take_in_new_files(&mut self) {
        if self.outstanding == 0 && std::mem::take(&mut self.has_new_files) {
            self.known.expire();
            self.notes.clear();
            self.has_stale_child = true;
        }
    }
}

/// Merges the old and the new name of some JIT code. A name outlives its JVM and its code. An
/// address that has had two methods gets no name, since its samples cannot be told apart.
fn reconciled(old: &CodeName, new: CodeName) -> CodeName {
    let method = |name: &CodeName| name.inlined_into.last().or(name.symbol.as_ref()).cloned();
    match (&old.source, &new.source) {
        _ if old.unnamed.as_deref() == Some(REPLACED) => old.clone(),
        (Some(_), Some(_)) if method(old) != method(&new) => {
            let unnamed = Some(REPLACED.into());
            CodeName { unnamed, language: new.language, ..CodeName::default() }
        }
        (Some(_), _) => old.clone(),
        _ if new.symbol.is_none() && old.symbol.is_some() => old.clone(),
        _ => new,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_keeps_its_name_when_it_goes_and_loses_it_to_no_other() {
        let method = |name: &str| CodeName {
            symbol: Some(name.into()),
            source: Some("A.java:1".into()),
            ..CodeName::default()
        };
        assert_eq!(reconciled(&method("A.run"), CodeName::default()), method("A.run"));
        assert_eq!(reconciled(&CodeName::default(), method("A.run")), method("A.run"));
        let replaced = reconciled(&method("A.run"), method("B.run"));
        assert_eq!(replaced.symbol, None);
        assert_eq!(reconciled(&replaced, method("B.run")), replaced);
    }
}
