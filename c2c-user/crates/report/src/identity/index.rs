//! Finds the findings that cover another, without comparing it with each.

use rustc_hash::FxHashMap;

use super::Identity;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name<'a> {
    Object(&'a str),
    Field(&'a str),
    Function(&'a str),
}

pub struct Index<'a> {
    identities: &'a [Identity],
    /// In order.
    bearers: FxHashMap<Name<'a>, Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn new(identities: &'a [Identity]) -> Self {
        let mut bearers: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, it) in identities.iter().enumerate().filter(|(_, it)| it.is_named()) {
            let names = (it.objects.iter().map(|object| Name::Object(object)))
                .chain(it.fields.all().map(Name::Field))
                .chain(it.functions.all().map(Name::Function))
                .chain(it.callers.all().filter(|name| !it.functions.has(name)).map(Name::Function));
            names.for_each(|name| bearers.entry(name).or_default().push(index));
        }
        Self { identities, bearers }
    }

    /// With the place of each among the identities.
    pub fn covering<'b>(
        &'b self,
        other: &'b Identity,
    ) -> impl Iterator<Item = (usize, &'a Identity)> + 'b {
        let bearers = |name| self.bearers.get(&name).map_or(&[][..], Vec::as_slice);
        // Whatever covers it has one of its objects and each of its main names, so the rarest of
        // those will do.
        let objects: Vec<_> = other.objects.iter().map(|it| bearers(Name::Object(it))).collect();
        let callers = other.callers.main().filter(|_| !other.has_other_names());
        let names = (other.telling_fields().map(Name::Field))
            .chain(other.functions.main().map(Name::Function))
            .chain(callers.map(Name::Function));
        let choices =
            names.map(|name| vec![bearers(name)]).chain((!objects.is_empty()).then_some(objects));
        let rarest = choices.min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        let candidates = rarest.filter(|_| other.is_named()).into_iter().flatten().flatten();
        candidates
            .map(|index| (*index, &self.identities[*index]))
            .filter(|(_, it)| it.covers(other))
    }
}
