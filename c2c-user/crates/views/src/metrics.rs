//! Metrics as text, for Prometheus.

use std::io::{self, Write};

use c2c_model::Text;

use crate::names::cut_middle;

/// Of a label's value. A C++ type's name can fill a page.
const LONGEST_LABEL: usize = 200;

/// They differ only in what a counter's family is called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    OpenMetrics,
    /// Prometheus's older format, the only one that `promtool check metrics` reads.
    Classic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
}

pub type Labels = Vec<(&'static str, Text)>;

pub struct Family {
    /// Without `_total`.
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub series: Vec<(Labels, f64)>,
}

impl Dialect {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// Shorten a label before it is part of a key, or two series could come out alike.
pub fn label(value: &str) -> Text {
    cut_middle(value, LONGEST_LABEL).into()
}

pub fn write(families: &[Family], dialect: Dialect, out: &mut dyn Write) -> io::Result<()> {
    for Family { name, kind, help, series } in families {
        let (kind, suffix) = match kind {
            Kind::Counter => ("counter", "_total"),
            Kind::Gauge => ("gauge", ""),
        };
        let family = if dialect == Dialect::Classic { suffix } else { "" };
        writeln!(out, "# HELP {name}{family} {help}\n# TYPE {name}{family} {kind}")?;
        for (labels, value) in series {
            // A `Text` has no line break to escape.
            let pair = |(name, value): &(_, Text)| {
                format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
            };
            let pairs = Vec::from_iter(labels.iter().filter(|it| !it.1.is_empty()).map(pair));
            let labels =
                if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
            writeln!(out, "{name}{suffix}{labels} {}", (value * 1e6).round() / 1e6)?;
        }
    }
    writeln!(out, "# EOF")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_itself_or_its_line() {
        let labels = vec![("executable", label("a\"} 1\nup{b=\"\\")), ("pod", label(""))];
        let series = vec![(labels, 1.0 / 3.0), (Vec::new(), 2.0)];
        let family = [Family { name: "c2c_x", kind: Kind::Counter, help: "Help.", series }];
        let [open, classic] = [Dialect::OpenMetrics, Dialect::Classic].map(|dialect| {
            let mut text = Vec::new();
            write(&family, dialect, &mut text).unwrap();
            String::from_utf8(text).unwrap()
        });
        let expected = r#"# HELP c2c_x Help.
# TYPE c2c_x counter
c2c_x_total{executable="a\"} 1\\nup{b=\"\\"} 0.333333
c2c_x_total 2
# EOF
"#;
        assert_eq!(
            (open.as_str(), classic),
            (expected, expected.replace("c2c_x ", "c2c_x_total "))
        );
    }
}
