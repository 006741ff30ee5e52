//! Compares what we lift with the text of GNU objdump. `--nocapture` shows the counts.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use crate::Atomicity;
use c2c_model::AccessKind;

use crate::*;

const LIBC: &str = "/usr/aarch64-linux-gnu/lib/libc.so.6";
/// Forms that the C library has few of, or none.
const RARE: &str = "
    ldapr x0, [x1]; ldaprb w2, [sp]; ldaprh w2, [x3]; ldapur x0, [x1, -8]; ldapursw x0, [x1, 4]
    stlur w0, [x1, 12]; stlurh w0, [x1, -2]; ldlar x0, [x1]; stllrb w0, [x1]; ldtr x0, [x1, 8]
    ldaddal x0, x1, [x2]; ldaddb w0, w1, [sp]; stadd x3, [x4]; staddlh w3, [x4]; ldclrl w0, w1, [x2]
    ldeorah w0, w1, [x2]; ldseta x0, x1, [x2]; stset w0, [x2]; ldsmax x0, x1, [x2]; lduminb w0, w1, [x2]
    swp x0, x1, [x2]; swpalb w0, w0, [x2]; cas w0, w1, [x2]; casalh w0, w1, [x2]
    caspal x0, x1, x2, x3, [x4]; casp w6, w7, w2, w3, [x4]; ldxp x0, x1, [x2]; ldaxp w0, w1, [x2]
    stxp w5, x0, x1, [x2]; stlxrb w5, w0, [x2]; ldxrh w0, [x2]; ldnp q0, q1, [x2, 32]; stnp x0, x1, [x2, -16]
    ldpsw x0, x1, [x2], 8; ldp s0, s1, [x2, 8]!; stp d0, d1, [x2], -16; ldp w0, w1, [x2, -8]!
    ldr h0, [x1, w2, sxtw 1]; str b0, [x1, x2]; ldr q0, [x1, w2, uxtw 4]; ldrsh w0, [x1, x2, sxtx 1]
    ldrsb x0, [x1], 1; strh w0, [x1, -2]!; ldur q0, [x1, -3]; stur s0, [x1, 1]
    ld1 {v0.16b-v3.16b}, [x0], 64; st1 {v0.2d, v1.2d}, [x0], x2; ld2 {v0.4s, v1.4s}, [x0]
    st3 {v0.8b-v2.8b}, [x0], 24; st4 {v0.8h-v3.8h}, [x0]; ld1 {v0.s}[1], [x0], 4; st1 {v0.d}[1], [x0]
    ld2 {v0.h, v1.h}[3], [x0]; ld1r {v0.4s}, [x0]; ld4r {v0.2d-v3.2d}, [x0], 32
    here: ldr x0, here; ldrsw x0, here; ldr d0, here; prfm pstl1keep, [x0, 64]; adr x0, here
    add x0, sp, w1, uxtb 2; sub w0, w1, w2, sxth; sub x0, x1, x2, lsl 4; ubfiz x0, x1, 3, 4";

/// Returns a made-up value for one of x0 to x30, or sp.
fn sample_value(register: Register) -> u64 {
    0x9e37_79b9_7f4a_7c15u64.wrapping_mul(u64::from(register.0) + 1)
}

fn operand(text: &str) -> Option<IrOperand> {
    let (number, bytes) = match text.split_at_checked(1)? {
        ("x" | "w", "zr") => return Some(IrOperand::Constant(0)),
        ("#", number) => return Some(IrOperand::Constant(constant(number)?)),
        ("s", "p") => (31, 8),
        ("x", number) => (number.parse().ok()?, 8),
        ("w", number) => (number.parse().ok()?, 4),
        _ => return None,
    };
    Some(IrOperand::Register { register: Register(number), bytes })
}

fn constant(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(u64::cast_signed),
        None => text.parse().ok(),
    }
}

fn low_bits(value: u64, bits: u32, is_signed: bool) -> u64 {
    let high = value << (64 - bits);
    if is_signed {
        (high.cast_signed() >> (64 - bits)).cast_unsigned()
    } else {
        high >> (64 - bits)
    }
}

fn value(operand: IrOperand, is_signed: bool) -> u64 {
    match operand {
        IrOperand::Register { register, bytes } => {
            low_bits(sample_value(register), 8 * u32::from(bytes), is_signed)
        }
        IrOperand::Constant(number) => number.cast_unsigned(),
        other => panic!("{other:?}"),
    }
}

fn address(memory: MemoryOperand) -> u64 {
    let index = match (memory.extension, value(memory.index, false)) {
        (Extension::None, index) => index,
        (Extension::Zero(bits), index) => low_bits(index, bits.into(), false),
        (Extension::Sign(bits), index) => low_bits(index, bits.into(), true),
    };
    (value(memory.base, false).wrapping_add(index.wrapping_mul(memory.scale.cast_unsigned())))
        .wrapping_add_signed(memory.displacement)
}

/// Returns the value that the lifted instruction leaves in its register.
fn result(instruction: &IrInsn) -> Option<u64> {
    let Operation::Assign { to: IrOperand::Register { bytes, .. }, value: formula } =
        instruction.operation
    else {
        return None;
    };
    let of = |operand| value(operand, false);
    let whole = match formula {
        Expression::Copy(from) => of(from),
        Expression::SignExtend(from) => value(from, true),
        Expression::Address => address(instruction.memory?),
        Expression::Page(_) => instruction.page()?.1,
        Expression::Add(a, b) => of(a).wrapping_add(of(b)),
        Expression::Subtract(a, b) => of(a).wrapping_sub(of(b)),
        Expression::Multiply(a, by) => of(a).wrapping_mul(by.cast_unsigned()),
        Expression::And(a, b) => of(a) & of(b),
        Expression::Or(a, b) => of(a) | of(b),
        Expression::AddProduct(..) | Expression::Either(..) => return None,
    };
    Some(low_bits(whole, 8 * u32::from(bytes), false))
}

/// One line of objdump's listing.
struct ObjdumpLine<'a> {
    name: &'a str,
    /// The operands. A list of vectors is one field, and an address is split into its parts.
    fields: Vec<&'a str>,
    /// The field at which an address in brackets starts.
    bracket: Option<usize>,
}

impl<'a> ObjdumpLine<'a> {
    fn parse(name: &'a str, rest: &'a str) -> Self {
        let rest = rest.split("//").next().unwrap().split(" <").next().unwrap().trim();
        let (list, rest) =
            rest.split_at(rest.find(", [").filter(|_| rest.starts_with('{')).unwrap_or(0));
        let fields: Vec<_> =
            [list].into_iter().chain(rest.split(", ")).filter(|it| !it.is_empty()).collect();
        Self { name, bracket: fields.iter().position(|it| it.starts_with('[')), fields }
    }

    fn is(&self, starts: &str) -> bool {
        starts.split(' ').any(|start| self.name.starts_with(start))
    }

    fn is_one_of(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.name == name)
    }

    fn target(&self) -> u64 {
        u64::from_str_radix(self.fields.last().unwrap(), 16).unwrap()
    }

    /// Evaluates a register with its extension and shift, such as `w2, sxtw #3`.
    fn term(fields: &[&str]) -> Option<u64> {
        let Some(first) = fields.first() else { return Some(0) };
        let plain = value(operand(first)?, false);
        let mut change = fields.get(1).unwrap_or(&"lsl").split(" #");
        let (how, shift) = (change.next()?, change.next().map_or(Some(0), constant)?);
        let bits = match how.split_at(1).1 {
            "xtb" => 8,
            "xth" => 16,
            "xtw" => 32,
            "xtx" | "sl" => 64,
            _ => return None,
        };
        Some(low_bits(plain, bits, how.starts_with('s')) << shift)
    }

    fn is_atomic(&self) -> bool {
        let verbs = ["add", "clr", "eor", "set", "smax", "smin", "umax", "umin"];
        self.is("cas swp")
            || self.is("ld st") && verbs.iter().any(|it| self.name[2..].starts_with(it))
    }

    fn is_exclusive_store(&self) -> bool {
        self.is("stx stlx")
    }

    fn data(&self) -> &[&str] {
        &self.fields[..self.bracket.unwrap_or(self.fields.len() - 1)]
    }

    fn bytes(&self) -> usize {
        let of_letter = |letter| 1 << "bhsdq".find(letter).unwrap();
        let data = &self.data()[usize::from(self.is_exclusive_store())..];
        if let Some((list, lane)) = data[0].split_once('}') {
            let number =
                |it: &str| it.trim_matches(['{', ' ', 'v']).split('.').next()?.parse().ok();
            let count = match list.split('-').map(number).collect::<Vec<Option<usize>>>()[..] {
                [first, last] => last.unwrap() - first.unwrap() + 1,
                _ => list.split(',').count(),
            };
            let shape = list.rsplit('.').next().unwrap();
            let (lanes, letter) = shape.split_at(shape.len() - 1);
            let is_one = !lane.is_empty() || self.name.ends_with('r');
            return count * of_letter(letter) * if is_one { 1 } else { lanes.parse().unwrap() };
        }
        let each = match (&data[0][..1], self.name.chars().last().unwrap()) {
            (_, 'b') => 1,
            (_, 'h') => 2,
            ("w", _) | (_, 'w') => 4,
            ("x", _) => 8,
            (letter, _) => of_letter(letter),
        };
        let is_pair = self.is("casp") || !self.is_atomic() && data.len() == 2;
        each * if is_pair { 2 } else { 1 }
    }

    /// Returns the address, and how far its base moves if that is a constant.
    fn address(&self) -> (u64, Option<u64>) {
        let Some(start) = self.bracket else { return (self.target(), None) };
        let end = start + self.fields[start..].iter().position(|it| it.contains(']')).unwrap();
        let parts = Vec::from_iter(
            self.fields[start..=end].iter().map(|it| it.trim_matches(['[', ']', '!'])),
        );
        let offset = Self::term(&parts[1..]).unwrap();
        let after = self.fields.get(end + 1).and_then(|it| it.strip_prefix('#')).and_then(constant);
        let moves =
            self.fields[end].ends_with('!').then_some(offset).or(after.map(i64::cast_unsigned));
        (Self::term(&parts[..1]).unwrap().wrapping_add(offset), moves)
    }

    fn result(&self) -> Option<u64> {
        let of = |index: usize| Some(value(operand(self.fields.get(index)?)?, false));
        let second = || Self::term(self.fields.get(2..)?);
        let whole = match self.name {
            "adr" | "adrp" => self.target(),
            "mov" => of(1)?,
            "add" | "adds" => of(1)?.wrapping_add(second()?),
            "sub" | "subs" => of(1)?.wrapping_sub(second()?),
            "neg" | "negs" => Self::term(&self.fields[1..])?.wrapping_neg(),
            "and" | "ands" => of(1)? & second()?,
            "orr" => of(1)? | second()?,
            "lsl" => of(1)? << (of(2)? % 64),
            "sbfiz" | "ubfiz" => low_bits(of(1)?, of(3)? as u32, self.is("s")) << of(2)?,
            "sbfx" | "ubfx" => low_bits(of(1)? >> of(2)?, of(3)? as u32, self.is("s")),
            "sxtb" | "sxth" | "sxtw" | "uxtb" | "uxth" => Self::term(&[self.fields[1], self.name])?,
            _ => return None,
        };
        Some(low_bits(whole, if self.fields[0].starts_with('w') { 32 } else { 64 }, false))
    }

    fn written(&self) -> RegisterSet {
        let results = match self.name {
            _ if self.is("casp") => &self.fields[..2],
            _ if self.is("cas") || self.is_exclusive_store() => &self.fields[..1],
            _ if self.is("st") => &[],
            _ if self.is_atomic() => &self.fields[1..2],
            _ if self.is("ld") => self.data(),
            "bl" | "blr" => &["x30"],
            "svc" => &["x0"],
            _ if self.is_one_of("cmp cmn tst ccmp ccmn cbz cbnz tbz tbnz br ret msr dc ic") => &[],
            _ => self.fields.get(..1).unwrap_or_default(),
        };
        let last = self.fields.last().filter(|it| !it.ends_with(']'));
        let base = last.and(self.bracket).map(|at| self.fields[at].trim_matches(['[', ']', '!']));
        results.iter().copied().chain(base).filter_map(|it| operand(it)?.register()).collect()
    }

    fn flow(&self) -> Flow {
        match self.name {
            "b" => Flow::Jump(Some(self.target())),
            "bl" => Flow::Call(Some(self.target())),
            "br" => Flow::Jump(None),
            "blr" | "svc" => Flow::Call(None),
            "ret" => Flow::Return,
            "brk" | "udf" => Flow::Stop,
            _ if self.is("b. cbz cbnz tbz tbnz") => Flow::Branch(self.target()),
            _ => Flow::Next,
        }
    }
}

/// Compares an instruction with its text, and returns which kind of check it passed.
fn check(lifted: &IrInsn, text: &ObjdumpLine) -> Result<&'static str, String> {
    macro_rules! same {
        ($ours:expr, $theirs:expr) => {
            if ($ours) != ($theirs) {
                return Err(format!("{:x?} is not {:x?}", $ours, $theirs));
            }
        };
    }
    same!(lifted.flow, text.flow());
    let access = lifted.memory.filter(|memory| memory.access.is_some());
    let is_scalable =
        |it: &&str| it.trim_start_matches('{').starts_with(['z', 'p']) && !text.is("prf dc");
    if text.fields.iter().any(is_scalable) && text.is("ld st while ptrue mov dup")
        || text.is("cntb")
    {
        let is_load = access.map(|it| it.access == Some(AccessKind::Load));
        same!(is_load, text.bracket.map(|_| text.is("ld")));
        return Ok("scalable vectors, without an address");
    } else if text.is("ldg stg stzg st2g stz2g") {
        return Ok("memory tags, left out");
    }
    same!(lifted.writes, text.written());
    if text.is("ld st") || text.is_atomic() {
        let memory = access.ok_or("no access")?;
        let is_locked = text.is_atomic() || text.is_exclusive_store();
        let plain = if text.is("ld") { AccessKind::Load } else { AccessKind::Store };
        same!(memory.access, Some(if is_locked { AccessKind::Rmw } else { plain }));
        same!(memory.atomicity != Atomicity::Plain, is_locked);
        same!(memory.bytes, text.bytes());
        let advance = lifted.advance.map(|it| i64::from(it.bytes).cast_unsigned());
        same!((address(memory), advance), text.address());
        return Ok("accesses");
    }
    same!(access.is_some(), text.fields.first() == Some(&"zva"));
    let is_thread_pointer = text.is("mrs") && text.fields[1] == "tpidr_el0";
    same!(lifted.memory.is_some_and(|it| it.anchor == Anchor::Thread), is_thread_pointer);
    match result(lifted).filter(|_| !is_thread_pointer) {
        None => Ok("others, by flow and registers"),
        ours => {
            same!(ours, text.result());
            Ok("results")
        }
    }
}

/// Checks each line that a script prints, and counts them by kind. Returns `None` to skip the test.
fn check_all(script: &str) -> Option<BTreeMap<&'static str, usize>> {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    if !output.status.success() {
        let why = String::from_utf8_lossy(&output.stderr);
        assert!(std::env::var_os("CI").is_none(), "{why}");
        writeln!(std::io::stderr(), "skipped a test that needs gcc-aarch64-linux-gnu: {why}")
            .unwrap();
        return None;
    }
    let (mut counts, mut faults) = (BTreeMap::new(), BTreeMap::new());
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let mut columns = line.splitn(4, '\t').map(str::trim);
        let mut number = || u64::from_str_radix(columns.next()?.trim_end_matches(':'), 16).ok();
        let Some((at, word)) = number().zip(number()) else { continue };
        let text = ObjdumpLine::parse(columns.next().unwrap(), columns.next().unwrap_or_default());
        let lifted = A64.lift(&(word as u32).to_le_bytes(), at).next().unwrap();
        match check(&lifted, &text) {
            Ok(kind) => *counts.entry(kind).or_default() += 1,
            Err(why) => _ = faults.insert(text.name.to_owned(), format!("{line}: {why}")),
        }
    }
    println!("{counts:?}");
    assert!(faults.is_empty(), "{faults:#?}");
    Some(counts)
}

#[test]
fn all_of_the_c_library_agrees() {
    let Some(counts) = check_all(&format!("aarch64-linux-gnu-objdump -d {LIBC}")) else { return };
    assert!(counts["accesses"] > 50_000 && counts["results"] > 50_000);
}

#[test]
fn the_forms_that_it_lacks_agree() {
    let script = format!(
        "object=$(mktemp); trap 'rm $object' EXIT
        echo '{RARE}' | aarch64-linux-gnu-as -march=armv8.4-a -o $object
        aarch64-linux-gnu-objdump -d $object"
    );
    let Some(counts) = check_all(&script) else { return };
    assert_eq!(counts.values().sum::<usize>(), RARE.trim().split([';', '\n']).count());
}
