//! The display flags of `perf c2c report`, which live runs take too.

use std::path::PathBuf;

use anyhow::{Result, bail};
use c2c_capture::CallGraph;
use c2c_views::{CallerOptions, Display, Key, NodeFormat, Rank};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args};

/// `report` adds the short forms -c and -k, which mean something else to `perf c2c record`.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Display")]
pub struct DisplayArgs {
    /// Rank lines by all, local or remote HITMs, or by peer hits
    #[arg(short = 'd', long = "display", value_name = "KIND", value_parser = one_of(RANKS))]
    rank: Option<Rank>,
    /// Tell a line's rows apart by these, besides their offset
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = one_of(KEYS))]
    coalesce: Vec<Key>,
    /// Show each NUMA node's share of a row; twice, its CPUs
    #[arg(short = 'N', long, action = ArgAction::Count)]
    node_info: u8,
    /// How to show callers, in perf's words, such as none or caller,5,10. A live run then collects
    /// every sample's whole stack: by frame pointers or, with the word dwarf, without them
    #[arg(short = 'g', long, value_name = "STYLE", value_parser = callers)]
    #[arg(num_args = 0..=1, default_missing_value = "callee")]
    call_graph: Option<(CallerOptions, CallGraph)>,
    /// Print the totals only, as text
    #[arg(long)]
    stats: bool,
    /// Also show the lines with under 0.1% of the HITMs, and every row's callers in full
    #[arg(long)]
    show_all: bool,
    /// Never shorten a name
    #[arg(long)]
    full_symbols: bool,
    /// Leave out source lines, and keep source text out of a snapshot
    #[arg(long)]
    pub no_source: bool,
    /// Treat each aligned pair of lines as one, as the adjacent-line prefetcher does
    #[arg(long)]
    double_cl: bool,
    /// Name kernel code and data from this image
    #[arg(long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,
    /// Accepted for perf's sake: no file is refused for its owner
    #[arg(short = 'f', long)]
    force: bool,
}

impl DisplayArgs {
    pub fn display(&self) -> Display {
        Display {
            rank: self.rank,
            coalesce: self.coalesce.clone(),
            node_format: (0..self.node_info).fold(NodeFormat::Ids, |format, _| format.next()),
            stats_only: self.stats,
            show_all: self.show_all,
            full_symbols: self.full_symbols,
            no_source: self.no_source,
            double_cl: self.double_cl,
            callers: self.call_graph.map(|(callers, _)| callers).unwrap_or_default(),
            columns: None,
        }
    }

    /// Returns how a live run must collect whole stacks, if at all.
    pub fn walk(&self) -> Option<CallGraph> {
        self.call_graph.filter(|(callers, _)| callers.limit > 0).map(|(_, walk)| walk)
    }
}

const RANKS: &[(&str, Rank)] =
    &[("tot", Rank::Total), ("lcl", Rank::Local), ("rmt", Rank::Remote), ("peer", Rank::Peer)];
const KEYS: &[(&str, Key)] =
    &[("pid", Key::Pid), ("tid", Key::Tid), ("iaddr", Key::Iaddr), ("dso", Key::Dso)];

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(move |word| {
        choices.iter().find(|(name, _)| *name == word).map(|choice| choice.1).ok_or("not a choice")
    })
}

/// Parses a style in perf's words, in any order. The first number is a threshold in percent, and
/// the second is a limit.
fn callers(style: &str) -> Result<(CallerOptions, CallGraph)> {
    let (mut callers, mut walk) = (CallerOptions::default(), CallGraph::FramePointers);
    let (mut has_threshold, mut hidden) = (false, false);
    for word in style.split(',') {
        match (word, word.parse::<f64>()) {
            ("none", _) => hidden = true,
            ("caller" | "callee", _) => callers.outermost_first = word == "caller",
            // Stacks have one layout here.
            ("graph" | "flat" | "fractal" | "folded" | "function" | "address" | "srcline", _) => {}
            ("percent" | "fp" | "lbr", _) => {}
            ("dwarf", _) => walk = CallGraph::Unwinding,
            (_, Ok(number)) if number >= 0.0 && has_threshold => callers.limit = number as usize,
            (_, Ok(number)) if number >= 0.0 => {
                (callers.min_percent, has_threshold) = (number, true)
            }
            _ => bail!("{word:?} is not supported: use none, caller, callee, PERCENT and LIMIT"),
        }
    }
    Ok((if hidden { CallerOptions { limit: 0, ..callers } } else { callers }, walk))
}
