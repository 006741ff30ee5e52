//! The copies of stacks and objects that samples leave in a ring.

use anyhow::Result;
use aya::maps::{Array, MapData, RingBuf};
use bytemuck::{Pod, bytes_of, try_pod_read_unaligned};
use c2c_ebpf::copy::{Copying, Header, Registers, STACK_CHUNK, Surroundings};
use c2c_ebpf::layout::RowKey;
use c2c_model::{Address, Detail, Hit, ObjectCopy, Pid, Piece, StackCopy, Time};
use rustc_hash::FxHashMap;

use super::bpf::{Bpf, Plain};

/// What may wait for the next drain. Further samples go without their callers.
const MOST_WAITING_BYTES: usize = 32 << 20;

/// Ties a copy to its sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CopyId(u16, u16);

impl CopyId {
    pub fn of(key: &RowKey) -> Option<Self> {
        (key.copy != 0).then_some(Self(key.cpu, key.copy))
    }
}

pub struct Copies {
    ring: RingBuf<MapData>,
    copying: Array<MapData, Plain<Copying>>,
    pub stacks: FxHashMap<CopyId, StackCopy>,
    surroundings: FxHashMap<CopyId, Surroundings>,
}

impl Copies {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        Ok(Self {
            ring: bpf.map("COPIES")?.try_into()?,
            copying: bpf.map("COPYING")?.try_into()?,
            stacks: FxHashMap::default(),
            surroundings: FxHashMap::default(),
        })
    }

    /// Before a window opens. It gets all the room in the ring.
    pub fn prepare_for(&mut self, detail: Detail) -> Result<()> {
        self.fetch();
        self.surroundings.clear();
        let copying = match detail {
            Detail::Access => Copying::NOTHING,
            Detail::Callers => Copying::STACK,
            Detail::JavaObject => Copying::OBJECT,
        };
        Ok(self.copying.set(0, Plain(copying), 0)?)
    }

    pub fn fetch(&mut self) {
        while let Some(record) = self.ring.next() {
            let Some((header, body)) = split::<Header>(&record) else { continue };
            let id = CopyId(header.cpu, header.copy);
            if header.kind == Copying::OBJECT {
                self.surroundings.extend(try_pod_read_unaligned(body).ok().map(|it| (id, it)));
            } else if self.stacks.len() * body.len() < MOST_WAITING_BYTES {
                self.stacks.extend(stack(&header, body).map(|it| (id, it)));
            }
        }
    }

    pub fn object(&self, id: CopyId, hit: &Hit) -> Option<ObjectCopy> {
        let Surroundings { start, near, far } = self.surroundings.get(&id)?;
        let piece = |start, bytes: &[u8]| Piece { start: Address(start), bytes: bytes.into() };
        let far = far.iter().filter(|it| it.address != 0);
        Some(ObjectCopy {
            code: hit.code,
            address: hit.operand.address,
            size: hit.operand.size,
            near: piece(*start, bytes_of(near)),
            far: far.map(|it| piece(it.address, bytes_of(&it.words))).collect(),
        })
    }
}

fn stack(header: &Header, body: &[u8]) -> Option<StackCopy> {
    let (Registers { ip, sp, fp }, bytes) = split(body)?;
    Some(StackCopy {
        pid: Pid(header.pid),
        time: Time(header.time),
        ip: Address(ip),
        stack_pointer: Address(sp),
        frame_pointer: Address(fp),
        stack: Piece { start: Address(sp - sp % STACK_CHUNK as u64), bytes: bytes.into() },
    })
}

fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (first, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((try_pod_read_unaligned(first).ok()?, rest))
}
