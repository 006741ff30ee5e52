//! Reads the JVM's code: its stubs, and its compiled methods with their lines and inlined calls.

use c2c_model::{Author, CodeName, Language};
use c2c_names_wire::{FrameBase, FrameRule};
use c2c_symbols::{SourceFrame, by_frames};

use super::reader::JvmReader;

const MAX_HEAPS: u64 = 8;
const MAX_INLINED: usize = 64;
const MAX_STEPS: usize = 1 << 16;
const FREE_SEGMENT: u8 = 0xff;
const HAS_LINES: u64 = 1;
/// In a table of lines, this is followed by two numbers that are too large to share a byte.
const LARGE_STEP: u8 = 0xff;

/// One piece of the JVM's code cache, which HotSpot calls a code blob.
pub struct Blob {
    address: u64,
    code: u64,
    /// The blob's name, which is `nmethod` for a compiled method.
    kind: String,
}

/// The addresses of the tables in which a compiled method has its debug information.
struct DebugTables {
    points: std::ops::Range<u64>,
    scopes: u64,
    methods: u64,
}

/// A method, and the index of a bytecode in it.
#[derive(Clone, Copy, PartialEq)]
struct ScopeDesc {
    method: u64,
    bytecode: u64,
}

impl Blob {
    pub fn is_method(&self) -> bool {
        self.kind.ends_with("nmethod")
    }
}

impl JvmReader<'_> {
    pub(super) fn blob_at(&self, address: u64) -> Option<Blob> {
        let heaps = self.pointer(0, "CodeCache::_heaps")?;
        let count =
            self.layout.first(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
        let count = self.memory.number(heaps + count, 4)?.min(MAX_HEAPS);
        let list = self.pointer(heaps, "GrowableArray<int>::_data")?;
        let start = (0..count)
            .find_map(|it| self.block_in(self.memory.pointer(list + 8 * it)?, address))?;
        (self.memory.byte(self.at(start, "HeapBlock::Header::_used")?)? == 1).then_some(())?;
        let blob = self.at(start, "HeapBlock")?;
        let by_offset = || Some(blob + self.count(blob, "CodeBlob::_code_offset")?);
        let code = self.pointer(blob, "CodeBlob::_code_begin").or_else(by_offset)?;
        let kind = self.memory.c_text(self.at(blob, "CodeBlob::_name")?)?;
        let is_inside = (code..blob + self.count(blob, "CodeBlob::_size")?).contains(&address);
        is_inside.then_some(Blob { address: blob, code, kind })
    }

    /// Finds the start of the block that contains an address. A code heap has a byte for each
    /// segment, which says how far back to look.
    fn block_in(&self, heap: u64, address: u64) -> Option<u64> {
        let bound = |space, end| self.pointer(self.at(heap, space)?, end);
        let start = bound("CodeHeap::_memory", "VirtualSpace::_low")?;
        let end = bound("CodeHeap::_memory", "VirtualSpace::_high")?;
        (start..end).contains(&address).then_some(())?;
        let map = bound("CodeHeap::_segmap", "VirtualSpace::_low")?;
        let shift = self.count(heap, "CodeHeap::_log2_segment_size").filter(|shift| *shift < 16)?;
        let mut segment = (address - start) >> shift;
        for _ in 0..MAX_STEPS {
            match self.memory.byte(map + segment)? {
                0 => return Some(start + (segment << shift)),
                FREE_SEGMENT => return None,
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    }

    /// Returns how to unwind from an address. The interpreter's frames have no fixed size, and so
    /// no rule.
    pub(super) fn frame_rule(&self, address: u64) -> Option<FrameRule> {
        let blob = self.blob_at(address)?;
        let words = self.int(blob.address, "CodeBlob::_frame_size").filter(|words| *words > 1)?;
        let built = self.short(blob.address, "CodeBlob::_frame_complete_offset")? as i16;
        (address >= blob.code.checked_add_signed(built.into())?).then_some(FrameRule {
            base: FrameBase::StackPointer,
            size: 8 * i64::from(words),
            return_at: Some(-8),
            frame_pointer_at: Some(-16),
        })
    }

    pub(super) fn code_name(&self, address: u64) -> Option<CodeName> {
        let (blob, language) = (self.blob_at(address)?, Some(Language::Java));
        if !blob.is_method() {
            let (symbol, author) = (Some(format!("JVM {}", blob.kind).into()), Author::Library);
            return Some(CodeName { symbol, language, author, ..CodeName::default() });
        }
        let (frames, source_is_near) = self.frames_in(&blob, address)?;
        // A method is compiled while its program runs.
        let built = Some(std::time::SystemTime::now());
        Some(CodeName { language, source_is_near, built, ..by_frames(&frames) })
    }

    /// Returns a compiled method and the calls inlined into it, and whether their lines are only
    /// approximate.
    pub(super) fn frames_in(&self, blob: &Blob, address: u64) -> Option<(Vec<SourceFrame>, bool)> {
        blob.is_method().then_some(())?;
        let place = self.layout.first(&["nmethod::_method", "CompiledMethod::_method"])?;
        let method = self.memory.pointer(blob.address + place)?;
        let scopes = self.scopes_at(blob, address - blob.code);
        let frames =
            scopes.filter(|(scopes, _)| scopes.first().is_some_and(|it| it.method == method));
        let frames = frames.and_then(|(scopes, is_near)| {
            let frames = scopes.iter().map(|it| self.method(it.method, Some(it.bytecode)));
            Some((frames.collect::<Option<_>>()?, is_near))
        });
        frames.or_else(|| Some((vec![self.method(method, None)?], false)))
    }

    /// Returns the scopes at an offset, outermost first, and whether they are only approximate. By
    /// default, a compiler describes only calls and safepoints. Between two of those, only what
    /// they have in common is taken.
    fn scopes_at(&self, blob: &Blob, offset: u64) -> Option<(Vec<ScopeDesc>, bool)> {
        let tables = self.tables(blob.address)?;
        let step = self.layout.get("PcDesc")?.try_into().ok().filter(|step| *step > 0)?;
        let points = tables.points.clone().step_by(step).take(MAX_STEPS).map_while(|point| {
            let end = u64::try_from(self.int(point, "PcDesc::_pc_offset")?).unwrap_or(0);
            Some((end, self.count(point, "PcDesc::_scope_decode_offset")?))
        });
        let (mut before, mut after) = (None, None);
        for (end, scope) in points.filter(|(_, scope)| *scope != 0) {
            if end > offset {
                after = Some((end, scope));
                break;
            }
            before = Some(scope);
        }
        let mut scopes = self.scopes(&tables, after.map(|(_, scope)| scope).or(before)?)?;
        let is_described = self.layout.is_on("DebugNonSafepoints");
        if after.is_some_and(|(end, _)| is_described || end == offset + 1) {
            return Some((scopes, false));
        }
        let earlier = after.and(before).and_then(|it| self.scopes(&tables, it)).unwrap_or_default();
        let same_calls =
            scopes.iter().zip(&earlier).take_while(|(one, other)| one == other).count();
        let method = |of: &[ScopeDesc]| of.get(same_calls).map(|it| it.method);
        let is_same_method = method(&scopes) == method(&earlier);
        scopes.truncate((same_calls + usize::from(is_same_method)).max(1));
        Some((scopes, true))
    }

    fn tables(&self, blob: u64) -> Option<DebugTables> {
        let from = |base: u64, field| Some(base + self.count(blob, field)?);
        let Some(data) = self.pointer(blob, "nmethod::_immutable_data") else {
            return Some(DebugTables {
                points: from(blob, "nmethod::_scopes_pcs_offset")?
                    ..from(blob, "nmethod::_dependencies_offset")?,
                scopes: self.pointer(blob, "CompiledMethod::_scopes_data_begin")?,
                methods: from(blob, "nmethod::_metadata_offset")?,
            });
        };
        let scopes = from(data, "nmethod::_scopes_data_offset")?;
        let mutable = self.pointer(blob, "CodeBlob::_mutable_data")?;
        let points = from(data, "nmethod::_scopes_pcs_offset")?..scopes;
        Some(DebugTables { points, scopes, methods: from(mutable, "CodeBlob::_relocation_size")? })
    }

    /// Decodes a chain of scopes. Each starts with its caller's offset, and then has its method and
    /// its bytecode, both counted from one.
    fn scopes(&self, tables: &DebugTables, mut offset: u64) -> Option<Vec<ScopeDesc>> {
        let mut scopes = Vec::new();
        while offset != 0 {
            (scopes.len() < MAX_INLINED).then_some(())?;
            let position = &mut (tables.scopes + offset);
            offset = self.compressed(position)?;
            let method = tables.methods + 8 * self.compressed(position)?.checked_sub(1)?;
            let bytecode = self.compressed(position)?.saturating_sub(1);
            scopes.insert(0, ScopeDesc { method: self.memory.pointer(method)?, bytecode });
        }
        Some(scopes)
    }

    pub(super) fn method(&self, method: u64, bytecode: Option<u64>) -> Option<SourceFrame> {
        let fixed = self.pointer(method, "Method::_constMethod")?;
        let constants = self.pointer(fixed, "ConstMethod::_constants")?;
        let class = self.class(self.pointer(constants, "ConstantPool::_pool_holder")?)?;
        let name = self.constant(constants, self.short(fixed, "ConstMethod::_name_index")?)?;
        let file = (self.short(constants, "ConstantPool::_source_file_name_index"))
            .or_else(|| self.short(class.address, "InstanceKlass::_source_file_name_index"));
        Some(SourceFrame {
            function: format!("{}.{name}", class.full_name()),
            // The path starts at the root of the sources, which a class does not record.
            path: (file.and_then(|index| self.constant(constants, index)))
                .map(|file| std::path::Path::new(&class.name).with_file_name(file)),
            line: bytecode.and_then(|bytecode| self.line(fixed, bytecode)),
        })
    }

    /// Returns the source line of a bytecode. The table of lines follows the bytecodes, and need
    /// not be in their order.
    fn line(&self, method: u64, bytecode: u64) -> Option<u32> {
        let flags = self.layout.first(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?;
        (self.memory.number(method + flags, 1)? & HAS_LINES != 0).then_some(())?;
        let mut position =
            self.at(method, "ConstMethod")? + self.short(method, "ConstMethod::_code_size")?;
        let (mut start, mut line, mut best) = (0_i64, 0_i64, None);
        let end = position.saturating_add(MAX_STEPS as u64);
        while position < end {
            let step = self.memory.byte(position)?;
            position += 1;
            let mut signed =
                || self.compressed(&mut position).map(|it| (it >> 1) as i64 ^ -((it & 1) as i64));
            let (bytecodes, lines) = match step {
                0 => return best.and_then(|(_, line)| u32::try_from(line).ok()),
                LARGE_STEP => (signed()?, signed()?),
                _ => ((step >> 3).into(), (step & 7).into()),
            };
            (start, line) = (start + bytecodes, line + lines);
            best = best.max((start <= bytecode.cast_signed()).then_some((start, line)));
        }
        None
    }
}
