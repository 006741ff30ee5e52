//! Looks up all the names of one batch.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use c2c_model::{NameBatch, NameTable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::client::Names;

/// The source is read around no more locations than this, and for no more lines.
const MAX_LOCATIONS: usize = 1024;

/// What a look-up waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// It takes the answers that are in, and asks for the rest, so that a later look-up has them.
    Nothing,
    Answers,
    /// It also waits for the debug files that it finds missing to be downloaded.
    Downloads,
}

impl Names {
    /// Returns a function that adds the names of a batch to a table. It leaves alone those that the
    /// table has already.
    pub fn look_up(&self, patience: Patience) -> impl Fn(&NameBatch, &mut NameTable) {
        move |batch, table| self.fill_with_downloads(batch, table, patience)
    }

    fn fill_with_downloads(&self, batch: &NameBatch, table: &mut NameTable, patience: Patience) {
        if patience != Patience::Nothing {
            self.renew_jit_names();
            self.wait_for_answers();
        }
        let known = (patience == Patience::Downloads).then(|| table.clone());
        self.fill(batch, table, patience);
        while let Some(known) = known.as_ref().filter(|_| self.wait_for_downloads()) {
            table.clone_from(known);
            self.fill(batch, table, patience);
        }
        table.notes.extend(self.notes());
    }

    /// Each step needs the one before it: the code's names say which calls to follow an address
    /// through, and those calls give its type.
    fn fill(&self, batch: &NameBatch, table: &mut NameTable, patience: Patience) {
        let code =
            batch.code.iter().copied().filter(|code| !table.code.contains_key(code)).cloned();
        table.code.extend(self.ask_all(code, patience, |code| self.code(code)));

        let with_data = || batch.lines.iter().filter(|line| line.with_data);
        let paths =
            with_data().flat_map(|line| table.paths(line)).filter_map(|path| path.origins_key);
        let paths = FxHashSet::from_iter(paths.filter(|path| !table.origins.contains_key(path)));
        let origins = self.ask_all(paths, patience, |path| self.origins(path));
        let calls =
            origins.iter().flat_map(|(_, origins)| origins).map(|origin| origin.call.clone());
        let calls = calls.filter(|call| !table.code.contains_key(call));
        table.code.extend(self.ask_all(calls, patience, |code| self.code(code)));
        table.origins.extend(origins);

        let queries = with_data().map(|line| line.data_query(&table.paths(line)).0);
        let queries = queries.filter(|query| table.data.get(query).is_none());
        for (query, name) in self.ask_all(queries, patience, |query| self.data(query)) {
            table.data.of_line(&query).push((query, name));
        }

        let listed =
            batch.listed.iter().copied().filter(|code| !table.disassembly.contains_key(code));
        let listed = self.ask_all(listed.cloned(), patience, |code| Some(self.disassembly(code)));
        table.disassembly.extend(listed);
        self.fill_source(batch, table, patience);
    }

    /// Only a location that a program's own debug information gave has a time of building, and so
    /// only such a one is read. Of several programs with one location, the oldest speaks for it.
    fn fill_source(&self, batch: &NameBatch, table: &mut NameTable, patience: Patience) {
        let mut programs = FxHashMap::default();
        for (code, name) in &table.code {
            let Some((location, built)) = name.location.as_ref().zip(name.built) else { continue };
            match programs.entry(location) {
                Entry::Occupied(known) if matches!(known.get(), (older, _) if *older <= built) => {}
                entry => drop(entry.insert_entry((built, code))),
            }
        }
        let paths = batch.lines.iter().take(MAX_LOCATIONS).flat_map(|line| table.paths(line));
        let shown = paths.map(|path| table.name(path.frames[table.shown(&path.frames)].1));
        let wanted = shown.filter_map(|name| programs.remove_entry(name.location.as_ref()?));
        let read = self
            .ask_all(wanted.take(MAX_LOCATIONS), patience, |(at, (_, code))| self.source(code, at));
        table.source.extend(read.into_iter().map(|((location, (built, _)), text)| {
            let is_newer = built < text.modified;
            (Arc::clone(location), (text, is_newer))
        }));
    }

    /// Asks all the questions before it waits for any, and returns those that have an answer.
    fn ask_all<Q, A>(
        &self,
        questions: impl IntoIterator<Item = Q>,
        patience: Patience,
        answer: impl Fn(&Q) -> Option<A>,
    ) -> Vec<(Q, A)> {
        let questions = Vec::from_iter(questions);
        if patience != Patience::Nothing {
            questions.iter().for_each(|question| drop(answer(question)));
            self.wait_for_answers();
        }
        questions.into_iter().filter_map(|it| answer(&it).map(|answer| (it, answer))).collect()
    }
}
