//! Finds a Rust or Go struct in source text, since their compilers do not say where it is.

use c2c_model::{Language, Record};

/// A struct's comments and attributes take no more than this many lines for each member.
const LINES_PER_MEMBER: usize = 40;

/// Finds each struct in a text that has a record's name and members. For each, it returns the
/// struct's line and then each member's.
pub fn find_structs(text: &str, record: &Record) -> Vec<Vec<u32>> {
    let name = record.name.split(['<', '[']).next().unwrap_or_default();
    let head = if record.language == Language::Go { [name, "struct"] } else { ["struct", name] };
    if !text.contains(name) {
        return Vec::new();
    }
    let lines: Vec<Vec<_>> = text.lines().map(words).collect();
    let starts = lines.iter().enumerate().filter(|(_, words)| {
        // In Go, type parameters may come between the name and `struct`.
        let mut words = words.iter().skip_while(|word| **word != head[0]).skip(1);
        words.clone().next() == Some(&head[1]) || head[0] == name && words.any(|it| *it == "struct")
    });
    let with_members = |(start, _): (usize, _)| {
        let mut found = vec![start];
        for member in &record.members {
            let (name, from) = (&*member.declaration.name, *found.last()?);
            // A tuple's members, and Go's padding, have no names to look for.
            let is_there = |words: &Vec<&str>| name.starts_with('_') || words.contains(&name);
            found.push(from + lines[from..].iter().take(LINES_PER_MEMBER).position(is_there)?);
        }
        found.into_iter().map(|index| (index + 1).try_into().ok()).collect()
    };
    starts.filter_map(with_members).collect()
}

fn words(line: &str) -> Vec<&str> {
    let code = line.split("//").next().unwrap_or_default();
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).collect()
}
