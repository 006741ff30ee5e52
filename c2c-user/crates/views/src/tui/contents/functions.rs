//! perf's function view: a tree of the functions that wait, the writers of their lines, and those
//! lines.

use c2c_model::{SampleSource, Text};

use crate::Tables;
use crate::columns::Value::{self, Count, Percent};
use crate::tui::table::{Heading, RowId, TableData, TableRow};

pub fn data(tables: &Tables, folded: &[Text], filter: &str) -> TableData {
    let has = |name: &str| name.to_lowercase().contains(filter);
    let text = |text: String| Value::Text(text.into());
    let mut rows = Vec::new();
    let mut add = |id, share: Option<f64>, stores, name, line| {
        let cells = vec![share.map_or(text(String::new()), Percent), Count(stores), text(name)];
        rows.push(TableRow { id, cells, verdict: None, line });
    };
    for reader in tables.functions() {
        if !has(&reader.function) && !reader.writers.iter().any(|writer| has(&writer.function)) {
            continue;
        }
        let id = |writer, line| RowId::Function(reader.function.clone(), writer, line);
        let is_folded = folded.contains(&reader.function);
        let name = format!("{} {}", if is_folded { '+' } else { '-' }, reader.function);
        let most_written = reader.writers.first().and_then(|w| Some(w.lines.first()?.0));
        add(id(None, None), Some(reader.percent), reader.stores, name, most_written);
        for writer in reader.writers.iter().filter(|_| !is_folded) {
            let id = |line| id(Some(writer.function.clone()), line);
            let name = format!("    {}", writer.function);
            add(id(None), None, writer.stores, name, writer.lines.first().map(|line| line.0));
            for &(index, stores) in &writer.lines {
                let Some(line) = tables.lines.get(index) else { continue };
                let name =
                    format!("      {}  {}", line.address, line.object.as_deref().unwrap_or(""));
                add(id(Some(line.address)), None, stores, name, Some(index));
            }
        }
    }
    TableData { headings: headings(tables), rows }
}

fn headings(tables: &Tables) -> Vec<Heading> {
    let (title, share) = match tables.has_hardware() {
        true => ("Cycles", "The function's share of the load latency on the listed lines"),
        false => ("Waits", "The function's share of the timer samples on the listed lines"),
    };
    let stores = match tables.report.sources.contains(&SampleSource::Watchpoint) {
        _ if tables.has_hardware() => "Sampled stores to the lines that it reads",
        true => "Writes that watchpoints saw, to the lines that it uses",
        false => "Timer samples at writes to the lines that it uses",
    };
    let name = "A function that waits; under it, those that write its lines; under each, the lines";
    vec![
        Heading::number(title, share),
        Heading::number("Stores", stores),
        Heading::text("Function", name),
    ]
}
