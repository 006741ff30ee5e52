//! Metrics as text, for Prometheus.

use std::io::{self, Write};

use c2c_model::Text;
use itertools::Itertools;

use crate::names::cut_middle;

/// A longer value of a label is cut, since a C++ type's name can fill a page.
const LONGEST_LABEL: usize = 200;

/// The two text formats that Prometheus reads. They differ only in what a counter's family is
/// called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricsFormat {
    OpenMetrics,
    /// Prometheus's older format, the only one that `promtool check metrics` reads.
    Classic,
}

/// Whether a metric only ever grows, or can also fall.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
}

/// The name and the value of each label of one series.
pub type Labels = Vec<(&'static str, Text)>;

/// One metric, with all its series.
pub struct Family {
    /// The name does not have the suffix `_total`.
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub series: Vec<(Labels, f64)>,
}

impl MetricsFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// Shortens a label's value. Call this before the value is part of a key, or two series could come
/// out alike.
pub fn label(value: &str) -> Text {
    cut_middle(value, LONGEST_LABEL).into()
}

pub fn write(families: &[Family], format: MetricsFormat, out: &mut dyn Write) -> io::Result<()> {
    for Family { name, kind, help, series } in families {
        let (kind, suffix) = match kind {
            Kind::Counter => ("counter", "_total"),
            Kind::Gauge => ("gauge", ""),
        };
        let family = if format == MetricsFormat::Classic { suffix } else { "" };
        writeln!(out, "# HELP {name}{family} {help}\n# TYPE {name}{family} {kind}")?;
        for (labels, value) in series {
            // A `Text` has no line break to escape.
            let pair = |(name, value): &(_, Text)| {
                format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
            };
            let pairs = labels.iter().filter(|it| !it.1.is_empty()).map(pair).join(",");
            let labels = if pairs.is_empty() { pairs } else { format!("{{{pairs}}}") };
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
        let [open, classic] = [MetricsFormat::OpenMetrics, MetricsFormat::Classic]
            .map(|format| crate::tests::printed(|out| write(&family, format, out)));
        let expected = r#"# HELP c2c_x Help.
# TYPE c2c_x counter
c2c_x_total{executable="a\"} 1\\nup{b=\"\\"} 0.333333
c2c_x_total 2
# EOF
"#;
        assert_eq!(open, expected);
        assert_eq!(classic, expected.replace("c2c_x ", "c2c_x_total "));
    }
}
