//! Reads the attributes of a recording's events, and parses samples by the layout that they give.

use c2c_ebpf::class::Op;
use c2c_model::{Address, Cpu, Pid, Text, Tid, Time};
use c2c_perf_record::Fields;
use perf_event_open_sys::bindings::{
    self as perf, PERF_SAMPLE_ADDR as ADDR, PERF_SAMPLE_CPU as CPU,
    PERF_SAMPLE_DATA_SRC as DATA_SRC, PERF_SAMPLE_ID as ID, PERF_SAMPLE_IDENTIFIER as IDENTIFIER,
    PERF_SAMPLE_IP as IP, PERF_SAMPLE_PERIOD as PERIOD, PERF_SAMPLE_REGS_INTR as REGS_INTR,
    PERF_SAMPLE_STREAM_ID as STREAM_ID, PERF_SAMPLE_TID as TID, PERF_SAMPLE_TIME as TIME,
    PERF_SAMPLE_TRANSACTION as TRANSACTION,
};
use rustc_hash::FxHashMap;

const MAX_EVENTS: usize = 1 << 16;
const MAX_IDS: usize = 1 << 22;
/// A sample has these one-word fields before those of varying size, and `TAIL` after them.
const HEAD: [u32; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
const TAIL: [u32; 4] = [WEIGHT, DATA_SRC, TRANSACTION, REGS_INTR];
const WEIGHT: u32 = perf::PERF_SAMPLE_WEIGHT | perf::PERF_SAMPLE_WEIGHT_STRUCT;
/// These fields vary in size. Only call stacks are read from them.
const VARIABLE_SIZE: u32 = perf::PERF_SAMPLE_RAW
    | perf::PERF_SAMPLE_BRANCH_STACK
    | perf::PERF_SAMPLE_REGS_USER
    | perf::PERF_SAMPLE_STACK_USER;

/// The attributes of all of a recording's events.
#[derive(Clone, Debug, Default)]
pub struct Attrs {
    attrs: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
    ids_read: usize,
    /// The offset of the event's id in each sample, if samples have one.
    id_at: Option<usize>,
}

/// The attributes of one event.
#[derive(Clone, Debug)]
struct Attr {
    name: Text,
    op: Op,
    sample_type: u64,
    read_format: u64,
    sample_id_all: bool,
    branch_sample_type: u64,
    /// The user registers that a sample holds, with a bit for each by perf's numbers.
    user_registers: u64,
    interrupt_registers: u32,
    /// The positions of the wanted fields before, and after, those of varying size.
    head: WordRun<5>,
    tail: WordRun<3>,
}

/// A run of one-word fields, of which some are wanted.
#[derive(Clone, Debug)]
struct WordRun<const WANTED: usize> {
    bytes: u64,
    /// The index of each wanted field. It is past the end if the event did not record the field.
    places: [usize; WANTED],
}

impl<const WANTED: usize> WordRun<WANTED> {
    /// Locates the `wanted` fields. `all` are the fields that can be in the run, in order.
    fn new(sample_type: u64, all: &[u32], wanted: [u32; WANTED]) -> Self {
        let present: Vec<_> =
            all.iter().filter(|field| sample_type & u64::from(**field) != 0).collect();
        let place = |field| present.iter().position(|it| **it == field).unwrap_or(present.len());
        Self { bytes: 8 * present.len() as u64, places: wanted.map(place) }
    }

    #[inline(always)]
    fn read(&self, body: &mut Fields) -> Option<[u64; WANTED]> {
        let (words, _) = body.bytes(self.bytes)?.as_chunks();
        Some(std::array::from_fn(|it| {
            words.get(self.places[it]).map_or(0, |word| u64::from_le_bytes(*word))
        }))
    }
}

/// One sample of a recording. A field that its event did not record is zero.
#[derive(Clone, Copy, Debug)]
pub struct PerfSample<'a> {
    pub code: Address,
    pub pid: Pid,
    pub tid: Tid,
    pub time: Time,
    pub address: Address,
    pub cpu: Cpu,
    pub cycles: u32,
    pub data_src: u64,
    pub event_op: Op,
    pub physical: Address,
    pub callchain: Fields<'a>,
    stack_data: Fields<'a>,
    attr: &'a Attr,
}

/// What a sample holds about its thread's calls, besides its call chain.
#[derive(Default)]
pub struct StackData<'a> {
    /// The processor's record of the calls that have not returned, the latest first.
    pub calls: Option<Branches<'a>>,
    /// A mask of the registers that are present, and their values.
    pub registers: Option<(u64, Fields<'a>)>,
    /// A copy of the stack, from the stack pointer on.
    pub stack: &'a [u8],
}

/// A sample's last branch records (LBR).
pub struct Branches<'a> {
    /// The index of the latest branch in the processor's ring.
    pub top: Option<u64>,
    /// The branches, with three words each: from, to and flags.
    pub entries: Fields<'a>,
}

impl<'a> PerfSample<'a> {
    pub fn stack_data(&self) -> StackData<'a> {
        let mut body = self.stack_data;
        self.attr
            .has(VARIABLE_SIZE)
            .then(|| self.attr.stack_data(&mut body))
            .flatten()
            .unwrap_or_default()
    }
}

impl Attrs {
    /// Adds an event and its ids. Returns `None` if it is damaged, or if there are too many.
    pub fn add(&mut self, attr: Fields, ids: Fields) -> Option<()> {
        self.ids_read += ids.0.len() / 8;
        (self.attrs.len() < MAX_EVENTS && self.ids_read <= MAX_IDS).then_some(())?;
        // Each version of the kernel appends fields.
        let word = |index| attr.rest_as_words().nth(index);
        let sample_type = word(3)?;
        self.attrs.push(Attr {
            head: WordRun::new(sample_type, &HEAD, [IP, TID, TIME, ADDR, CPU]),
            tail: WordRun::new(sample_type, &TAIL, [WEIGHT, DATA_SRC, REGS_INTR]),
            name: format!("type={},config={:#x}", word(0)? as u32, word(1)?).into(),
            op: Op::Other,
            sample_type,
            read_format: word(4)?,
            sample_id_all: word(5)? >> 18 & 1 == 1,
            branch_sample_type: word(9).unwrap_or(0),
            user_registers: word(10).unwrap_or(0),
            interrupt_registers: word(12).unwrap_or(0).count_ones(),
        });
        self.by_id.extend(ids.rest_as_words().map(|id| (id, self.attrs.len() - 1)));
        self.id_at = self.attrs.first()?.id_at();
        Some(())
    }

    pub fn name_all(&mut self, names: &[Text]) {
        self.attrs.iter_mut().zip(names).for_each(|(attr, name)| attr.rename(name.clone()));
    }

    pub fn name_one(&mut self, id: u64, name: Text) {
        if let Some(attr) = self.by_id.get(&id).and_then(|index| self.attrs.get_mut(*index)) {
            attr.rename(name);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.attrs.iter().map(|attr| &attr.name)
    }

    /// Returns whether calls were recorded as branches, with their places in the processor's ring.
    pub fn can_be_stitched(&self) -> bool {
        let needed =
            u64::from(perf::PERF_SAMPLE_BRANCH_CALL_STACK | perf::PERF_SAMPLE_BRANCH_HW_INDEX);
        self.attrs.iter().any(|attr| attr.branch_sample_type & needed == needed)
    }

    #[inline(always)]
    pub fn sample<'a>(&'a self, body: Fields<'a>) -> Option<PerfSample<'a>> {
        let id = self.id_at.map_or(Some(0), |at| Fields(body.0.get(at..)?).u64())?;
        self.with_id(id)?.sample(body)
    }

    /// Returns the time in the trailer of a record that is not a sample.
    pub fn time_of(&self, body: Fields) -> Option<Time> {
        let from_end =
            |words: usize| Fields(body.0.get(body.0.len().checked_sub(8 * words)?..)?).u64();
        let mut attr = self.attrs.first()?;
        if attr.has(IDENTIFIER) {
            attr = self.with_id(from_end(1)?).unwrap_or(attr);
        }
        let after_time = ID | STREAM_ID | CPU | IDENTIFIER;
        (attr.sample_id_all && attr.has(TIME)).then_some(())?;
        from_end(1 + attr.words(after_time)).map(Time)
    }

    /// Finds an event by id. Records that perf makes up itself have id 0, and belong to the first.
    #[inline]
    fn with_id(&self, id: u64) -> Option<&Attr> {
        let is_first = id == 0 || self.attrs.len() == 1;
        self.attrs.get(if is_first { 0 } else { *self.by_id.get(&id)? })
    }
}

impl Attr {
    fn id_at(&self) -> Option<usize> {
        let before_id = IP | TID | TIME | ADDR;
        match self.has(IDENTIFIER) {
            true => Some(0),
            false => self.has(ID).then(|| 8 * self.words(before_id)),
        }
    }

    fn rename(&mut self, name: Text) {
        self.op = match name.split(['/', ',', ':']).find(|term| term.starts_with("mem-")) {
            Some("mem-loads") => Op::Load,
            Some("mem-stores") => Op::Store,
            _ => Op::Other,
        };
        self.name = name;
    }

    #[inline]
    fn has(&self, fields: u32) -> bool {
        self.sample_type & u64::from(fields) != 0
    }

    /// Returns how many of these one-word fields a sample has.
    #[inline]
    fn words(&self, fields: u32) -> usize {
        (self.sample_type & u64::from(fields)).count_ones() as usize
    }

    #[inline(always)]
    fn word(&self, field: u32, body: &mut Fields) -> Option<u64> {
        if self.has(field) { body.u64() } else { Some(0) }
    }

    #[inline(always)]
    fn sample<'a>(&'a self, mut body: Fields<'a>) -> Option<PerfSample<'a>> {
        let body = &mut body;
        let [code, thread, time, address, cpu] = self.head.read(body)?;
        if self.has(perf::PERF_SAMPLE_READ) {
            *body = self.after_counts(*body)?;
        }
        let frames = self.word(perf::PERF_SAMPLE_CALLCHAIN, body)?;
        let callchain = body.words(frames)?;
        let stack_data = *body;
        if self.has(VARIABLE_SIZE) {
            self.stack_data(body)?;
        }
        let [weight, data_src, registers] = self.tail.read(body)?;
        if registers != 0 {
            body.words(self.interrupt_registers.into())?;
        }
        let event_op = if self.has(DATA_SRC) { self.op } else { Op::Other };
        Some(PerfSample {
            code: Address(code),
            pid: Pid(thread as u32),
            tid: Tid((thread >> 32) as u32),
            time: Time(time),
            address: Address(address),
            cpu: Cpu(cpu as u16),
            cycles: weight as u32,
            data_src,
            event_op,
            physical: Address(self.word(perf::PERF_SAMPLE_PHYS_ADDR, body)?),
            callchain,
            stack_data,
            attr: self,
        })
    }

    /// Skips the counter values of `PERF_SAMPLE_READ`.
    fn after_counts<'a>(&self, mut body: Fields<'a>) -> Option<Fields<'a>> {
        let words = |fields: u32| u64::from((self.read_format & u64::from(fields)).count_ones());
        let events = if words(perf::PERF_FORMAT_GROUP) == 1 { body.u64()? } else { 1 };
        let times = perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING;
        body.words(words(times))?;
        body.words(events.checked_mul(1 + words(perf::PERF_FORMAT_ID | perf::PERF_FORMAT_LOST))?)?;
        Some(body)
    }

    fn stack_data<'a>(&self, body: &mut Fields<'a>) -> Option<StackData<'a>> {
        let mut stack_data = StackData::default();
        if self.has(perf::PERF_SAMPLE_RAW) {
            let bytes = body.u32()?;
            body.bytes(bytes.into())?;
        }
        if self.has(perf::PERF_SAMPLE_BRANCH_STACK) {
            let has = |field: u32| self.branch_sample_type & u64::from(field) != 0;
            let count = body.u64()?;
            let top = body.words(has(perf::PERF_SAMPLE_BRANCH_HW_INDEX).into())?.u64();
            let entries = body.words(count.checked_mul(3)?)?;
            body.words(count * u64::from(has(perf::PERF_SAMPLE_BRANCH_COUNTERS)))?;
            stack_data.calls =
                has(perf::PERF_SAMPLE_BRANCH_CALL_STACK).then_some(Branches { top, entries });
        }
        if let abi @ 1.. = self.word(perf::PERF_SAMPLE_REGS_USER, body)? {
            let values = body.words(self.user_registers.count_ones().into())?;
            stack_data.registers = (abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64))
                .then_some((self.user_registers, values));
        }
        if let room @ 1.. = self.word(perf::PERF_SAMPLE_STACK_USER, body)? {
            let (stack, used) = (body.bytes(room)?, body.u64()?);
            stack_data.stack = stack.get(..used.try_into().ok()?).unwrap_or(stack);
        }
        Some(stack_data)
    }
}
