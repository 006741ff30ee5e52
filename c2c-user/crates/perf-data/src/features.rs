//! Reads a recording's feature sections, which describe its machine and its files.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use c2c_model::{
    BuildId, Cpu, Host, LineSize, Node, NumaNode, Text, Time, Topology, cannot_report_hitm,
};
use c2c_perf_record::Fields;

const BUILD_ID: u64 = 2;
const HOSTNAME: u64 = 3;
const OSRELEASE: u64 = 4;
const ARCH: u64 = 6;
const NRCPUS: u64 = 7;
const CPUDESC: u64 = 8;
const CPUID: u64 = 9;
const EVENT_DESC: u64 = 12;
const NUMA_TOPOLOGY: u64 = 14;
const CACHE: u64 = 20;
const MEM_TOPOLOGY: u64 = 22;
const CPU_PMU_CAPS: u64 = 28;
const CLOCK_DATA: u64 = 29;
const PMU_CAPS: u64 = 31;
/// This is Linux's own limit.
const MAX_NODES: u64 = 1024;
/// This is enough for 128 TB in the smallest memory blocks.
const MAX_BLOCKS: u64 = 1 << 20;

/// What a recording's feature sections say about its machine and its files.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// The build id of each file, by its path.
    pub build_ids: HashMap<Vec<u8>, BuildId>,
    pub host: Host,
    /// One moment on both the calendar and the samples' clock. perf keeps it only with `--clockid`.
    clocks: Option<(Duration, Time)>,
    pub is_arm: bool,
    pub is_amd: bool,
    pub cannot_report_hitm: bool,
    pub line_size: LineSize,
    pub event_names: Vec<Text>,
    /// How many last branch records the processor keeps.
    pub most_branches: Option<u64>,
    nodes: BTreeMap<Node, NumaNode>,
    pub is_damaged: bool,
}

impl Features {
    pub fn wants(id: u64) -> bool {
        matches!(id, BUILD_ID | ARCH | CPUID | EVENT_DESC | NUMA_TOPOLOGY | CACHE | MEM_TOPOLOGY)
            || matches!(id, CPU_PMU_CAPS | PMU_CAPS | CLOCK_DATA)
            || matches!(id, HOSTNAME | OSRELEASE | NRCPUS | CPUDESC)
    }

    /// Reads one feature section, and notes if it is damaged.
    pub fn add(&mut self, id: u64, mut fields: Fields) {
        let read = match id {
            BUILD_ID => self.read_build_ids(fields),
            HOSTNAME => fields.string().map(|it| self.host.name = Some(it.into())),
            OSRELEASE => fields.string().map(|it| self.host.machine.kernel = Some(it.into())),
            CPUDESC => fields.string().map(|it| self.host.machine.processor = Some(it.into())),
            // The available ones come first, and then those that are online.
            NRCPUS => fields.u32().and(fields.u32()).map(|it| self.host.machine.cpus = Some(it)),
            CLOCK_DATA => self.read_clocks(fields),
            ARCH => fields.string().map(|arch| self.is_arm = matches!(arch, b"aarch64" | b"arm64")),
            CPUID => fields.string().map(|id| _ = self.read_x86_id(id)),
            EVENT_DESC => self.read_event_names(fields),
            NUMA_TOPOLOGY => self.read_cpus(fields),
            CACHE => self.read_line_size(fields),
            MEM_TOPOLOGY => self.read_memory(fields),
            CPU_PMU_CAPS => self.read_capabilities(&mut fields),
            // A hybrid processor has a list for each kind of core, followed by its name.
            PMU_CAPS => fields.u32().and_then(|lists| {
                (0..lists).try_for_each(|_| {
                    self.read_capabilities(&mut fields).and(fields.string()).map(drop)
                })
            }),
            _ => Some(()),
        };
        self.is_damaged |= read.is_none();
    }

    pub fn topology(&self) -> Topology {
        Topology { nodes: self.nodes.values().cloned().collect() }
    }

    pub fn date_of(&self, time: Time) -> Option<SystemTime> {
        let (date, known) = self.clocks?;
        UNIX_EPOCH.checked_add((date + time.since(known)).checked_sub(known.since(time))?)
    }

    /// Reads an id of the form `vendor,family,model,stepping`, which only x86 has.
    fn read_x86_id(&mut self, id: &[u8]) -> Option<()> {
        let mut parts = str::from_utf8(id).ok()?.split(',');
        let vendor = parts.next()?;
        let mut number = || parts.next()?.parse().ok();
        self.cannot_report_hitm = cannot_report_hitm(vendor, number()?, number()?);
        self.is_amd = vendor == "AuthenticAMD";
        Some(())
    }

    fn read_clocks(&mut self, mut fields: Fields) -> Option<()> {
        let (_version, _clock) = (fields.u32()?, fields.u32()?);
        self.clocks = Some((Duration::from_nanos(fields.u64()?), Time(fields.u64()?)));
        Some(())
    }

    fn read_build_ids(&mut self, mut fields: Fields) -> Option<()> {
        while !fields.0.is_empty() {
            let (_kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
            self.add_build_id(misc, Fields(fields.bytes(size.checked_sub(8)?.into())?))?;
        }
        Some(())
    }

    pub fn add_build_id(&mut self, misc: u16, mut body: Fields) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let (_pid, id, size) = (body.u32()?, body.bytes(20)?, *body.bytes(4)?.first()?);
        let id = match misc & HAS_SIZE {
            // Old versions pad a 16-byte id with zeros.
            0 => id.strip_suffix(&[0; 4]).unwrap_or(id),
            _ => id.get(..size.into())?,
        };
        self.build_ids.insert(body.rest_as_text().into(), BuildId(id.into()));
        Some(())
    }

    fn read_event_names(&mut self, mut fields: Fields) -> Option<()> {
        let (events, attr_bytes) = (fields.u32()?, fields.u32()?);
        self.event_names.clear();
        for _ in 0..events.min(u16::MAX.into()) {
            let (_attr, ids) = (fields.bytes(attr_bytes.into())?, fields.u32()?);
            self.event_names.push(fields.string()?.into());
            fields.words(ids.into())?;
        }
        Some(())
    }

    fn read_capabilities(&mut self, fields: &mut Fields) -> Option<()> {
        for _ in 0..fields.u32()? {
            if let (b"branches", count) = (fields.string()?, fields.string()?) {
                let count: u16 = str::from_utf8(count).ok()?.parse().ok()?;
                self.most_branches =
                    self.most_branches.max(Some(count.into())).filter(|it| *it > 0);
            }
        }
        Some(())
    }

    fn read_cpus(&mut self, mut fields: Fields) -> Option<()> {
        for _ in 0..u64::from(fields.u32()?).min(MAX_NODES) {
            let (id, _memory) = (fields.u32()?, fields.words(2)?);
            self.node(id.into())?.cpus = Cpu::parse_list(str::from_utf8(fields.string()?).ok()?)?;
        }
        Some(())
    }

    /// Reads the line size of the first cache listed, which is the first CPU's nearest. A VM may
    /// list no cache, or give it no size.
    fn read_line_size(&mut self, mut fields: Fields) -> Option<()> {
        let (_version, caches) = (fields.u32()?, fields.u32()?);
        if caches > 0 {
            let (_level, bytes) = (fields.u32()?, fields.u32()?);
            self.line_size = LineSize::reported(bytes.into());
        }
        Some(())
    }

    fn read_memory(&mut self, mut fields: Fields) -> Option<()> {
        let (_version, block_bytes, nodes) = (fields.u64()?, fields.u64()?, fields.u64()?);
        for _ in 0..nodes.min(MAX_NODES) {
            let (id, _size, bits) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let bitmap = fields.words(bits.div_ceil(64))?.0;
            let is_set =
                |bit: &u64| bitmap.get(*bit as usize / 8).is_some_and(|b| b >> (bit % 8) & 1 == 1);
            let blocks = (0..bits.min(MAX_BLOCKS)).filter(is_set);
            self.node(id)?.memory = NumaNode::ranges(blocks, block_bytes);
        }
        Some(())
    }

    fn node(&mut self, id: u64) -> Option<&mut NumaNode> {
        let id = (id < MAX_NODES).then_some(Node(id as u16))?;
        Some(self.nodes.entry(id).or_insert(NumaNode { id, cpus: Vec::new(), memory: Vec::new() }))
    }
}
