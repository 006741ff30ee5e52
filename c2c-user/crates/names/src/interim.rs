//! Each line's latest name. A new access makes a new question, and the view would otherwise lose
//! the line's names until that is answered.

use c2c_model::{Address, DataName, DataQuery, FieldQuery, Pid};
use rustc_hash::FxHashMap;

const MAX_LINES: usize = 4096;

#[derive(Default)]
pub struct Interim(FxHashMap<(Option<Pid>, Address), (Vec<FieldQuery>, DataName)>);

impl Interim {
    pub fn keep(&mut self, query: &DataQuery, name: &DataName) {
        if self.0.len() >= MAX_LINES {
            self.0.clear();
        }
        self.0.insert((query.pid, query.line), (query.accesses.clone(), name.clone()));
    }

    /// `None` unless an access shows that the line still holds what it held.
    pub fn name(&self, query: &DataQuery) -> Option<DataName> {
        let (earlier, name) = self.0.get(&(query.pid, query.line))?;
        let field =
            |access| name.accessed.get(earlier.iter().position(|it| it == access)?)?.clone();
        let accessed: Vec<_> = query.accesses.iter().map(field).collect();
        accessed.iter().any(Option::is_some).then(|| DataName { accessed, ..name.clone() })
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::{DataPlace, FieldName, FieldPath};

    use super::*;

    #[test]
    fn only_the_same_accesses_to_the_same_line_keep_their_names() {
        let query = |line, offsets: &[i8]| DataQuery {
            line: Address(line),
            place: DataPlace::Shared,
            pid: None,
            accesses: (offsets.iter())
                .map(|&offset| FieldQuery { offset, size: None, code: None, origins: Vec::new() })
                .collect(),
        };
        let field = FieldName::of([FieldPath { object: "total".into(), ..FieldPath::default() }]);
        let mut interim = Interim::default();
        interim.keep(
            &query(64, &[8]),
            &DataName { accessed: vec![field.clone()], ..DataName::default() },
        );
        assert_eq!(interim.name(&query(64, &[0, 8])).unwrap().accessed, [None, field]);
        assert_eq!(interim.name(&query(64, &[0])), None);
        assert_eq!(interim.name(&query(128, &[8])), None);
    }
}
