//! Finds the findings that cover a given one, without comparing it with each of them.

use rustc_hash::FxHashMap;

use super::Identity;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NameKey<'a> {
    Object(&'a str),
    Field(&'a str),
    Function(&'a str),
}

/// An index from each name to the identities that have it.
pub struct IdentityIndex<'a> {
    identities: &'a [Identity],
    /// The indexes in each list are in ascending order.
    by_name: FxHashMap<NameKey<'a>, Vec<usize>>,
}

impl<'a> IdentityIndex<'a> {
    pub fn new(identities: &'a [Identity]) -> Self {
        let mut by_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, it) in identities.iter().enumerate().filter(|(_, it)| it.is_named()) {
            let names = (it.objects.iter().map(|object| NameKey::Object(object)))
                .chain(it.fields.all().map(NameKey::Field))
                .chain(it.functions.all().map(NameKey::Function))
                .chain(
                    it.callers.all().filter(|name| !it.functions.has(name)).map(NameKey::Function),
                );
            names.for_each(|name| by_name.entry(name).or_default().push(index));
        }
        Self { identities, by_name }
    }

    /// Returns the identities that cover `other`, each with its position in the indexed slice.
    pub fn covering<'b>(
        &'b self,
        other: &'b Identity,
    ) -> impl Iterator<Item = (usize, &'a Identity)> + 'b {
        let by_name = |name| self.by_name.get(&name).map_or(&[][..], Vec::as_slice);
        // Whatever covers it has one of its objects and each of its main names, so the rarest of
        // those will do.
        let objects: Vec<_> = other.objects.iter().map(|it| by_name(NameKey::Object(it))).collect();
        let callers = other.callers.main().filter(|_| !other.has_other_names());
        let names = (other.key_fields().map(NameKey::Field))
            .chain(other.functions.main().map(NameKey::Function))
            .chain(callers.map(NameKey::Function));
        let choices =
            names.map(|name| vec![by_name(name)]).chain((!objects.is_empty()).then_some(objects));
        let rarest = choices.min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        let candidates = rarest.filter(|_| other.is_named()).into_iter().flatten().flatten();
        candidates
            .map(|index| (*index, &self.identities[*index]))
            .filter(|(_, it)| it.covers(other))
    }
}
